headrace_folder(actors USES engine LIBRARIES caf::core)
