headrace_folder(engine USES gpu net)
