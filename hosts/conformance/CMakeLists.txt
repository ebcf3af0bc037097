file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
add_library(kerndial-conformance STATIC ${sources})
target_include_directories(kerndial-conformance PUBLIC include PRIVATE .)
target_link_libraries(kerndial-conformance PUBLIC kerndial-descriptions kerndial-notation Threads::Threads m)
