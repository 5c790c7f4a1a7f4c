add_executable(example-embed embed.cc)
target_link_libraries(example-embed PRIVATE headrace::headrace)
