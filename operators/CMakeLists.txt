headrace_folder(operators USES formats graph LIBRARIES ${CMAKE_DL_LIBS} ${UTF8PROC_LIBRARY})

# Nothing reads errno or the floating-point flags, and keeping them would stop the vectorizer.
set_source_files_properties(image/filters.cc tensor/box_encoder.cc
  PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
