kd_add_suite(views views.c)

kd_add_suite(notation notation.c)
target_link_libraries(test-notation PRIVATE kerndial-notation)
