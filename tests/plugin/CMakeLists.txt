kd_add_suite(views views.c)
