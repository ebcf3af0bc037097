kd_add_suite(views views.c)

kd_add_suite(notation notation.c)
target_link_libraries(test-notation PRIVATE kerndial-notation)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  kd_add_suite(float-mode float_mode.c)
endif()

kd_add_suite(wgmma-plan wgmma_plan.c "${PROJECT_SOURCE_DIR}/kernels/gemm/plan_sm90.c")
target_include_directories(test-wgmma-plan PRIVATE "${PROJECT_SOURCE_DIR}/kernels")
