find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# All of the program but main(), so that tests can link it.
add_library(shears_tools STATIC
  cli/command.cpp
  cli/console.cpp
  cli/flags.cpp
  cli/flags_parse.cpp
  cli/interrupt.cpp

  commands/bench.cpp
  commands/perplexity.cpp
  commands/plan.cpp
  commands/run.cpp
  engine/engine_flags.cpp
  engine/footprint.cpp
  engine/loaded_engine.cpp
  engine/peaks.cpp
  engine/profile_choice.cpp
  run/document.cpp
  run/lines.cpp
  run/opening.cpp
  run/output.cpp
  run/prompt.cpp
  run/prompt_reader.cpp
  run/reply.cpp
  run/reply_writer.cpp
  run/sampling.cpp
  run/sampling_flags.cpp
  run/saved_state.cpp
  run/schema_flag.cpp
  run/script.cpp
  run/turn_flags.cpp

  commands/serve.cpp
  serve/serve_flags.cpp

  commands/chat.cpp
  chat/dialogue.cpp
  chat/message_input.cpp
  chat/slash_commands.cpp

  calibrate/calibration.cpp
  calibrate/error_meter.cpp
  calibrate/output_metric.cpp
  calibrate/own_text.cpp
  calibrate/sensitivity.cpp
  commands/calibrate.cpp
  measure/prediction.cpp
  measure/sample.cpp
  measure/shadow.cpp

  commands/analyze.cpp
  analyze/analyzer.cpp
  analyze/error_curve.cpp
  analyze/exact_attention.cpp
  analyze/line_chart.cpp
  analyze/map_flags.cpp
  analyze/markup.cpp
  analyze/numbers.cpp
  analyze/oracle.cpp
  analyze/page.cpp
  analyze/pivotal_tokens.cpp
  analyze/plots.cpp
  analyze/report_files.cpp
  analyze/svg.cpp

  commands/convert.cpp
  commands/inspect.cpp
  commands/pull.cpp
  convert/checkpoint.cpp
  convert/config.cpp
  convert/config_positions.cpp
  convert/convert.cpp
  convert/runnable.cpp
  convert/safetensors.cpp
  convert/tensor_sources.cpp
  convert/tokenizer_json.cpp
  convert/tokenizer_steps.cpp

  commands/eval.cpp
  eval/choices.cpp
  eval/facts.cpp
  eval/few_shot.cpp
  eval/haystack.cpp
  eval/likelihood.cpp
  eval/recall.cpp
  eval/report.cpp
  eval/share.cpp
  eval/task_file.cpp
  eval/tasks.cpp

  files/input_file.cpp
  files/json_text.cpp
  files/json_value.cpp
  files/replacing.cpp

  hub/cache.cpp
  hub/child_process.cpp
  hub/hub_name.cpp
  hub/resolve.cpp

  commands/schema.cpp
  schema/assembler.cpp
  schema/containers.cpp
  schema/decimal.cpp
  schema/demands.cpp
  schema/document.cpp
  schema/grammar.cpp
  schema/keywords.cpp
  schema/numbers.cpp
  schema/one_of.cpp
  schema/schema.cpp
  schema/strings.cpp
  schema/translator.cpp

  commands/tokenize.cpp
  text/byte_input.cpp
  text/line_input.cpp
  text/text_decoder.cpp
  text/text_input.cpp
)
target_link_libraries(shears_tools PUBLIC shears_runtime shears_writer nlohmann_json::nlohmann_json
                                   PRIVATE CLI11::CLI11)

if(SHEARS_DOWNLOADS)
  find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
  # By file name, since some of its CMake packages give only a target.
  find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
  find_library(CURL_LIBRARY curl REQUIRED)
  target_sources(shears_tools PRIVATE hub/connection.cpp hub/digest.cpp hub/pull.cpp
                                      hub/repository.cpp)
  shears_load_late(shears_tools SHEARS_LIBCURL ${CURL_LIBRARY} ${CURL_INCLUDE_DIR})
  shears_load_late(shears_tools SHEARS_LIBCRYPTO ${OPENSSL_CRYPTO_LIBRARY} ${OPENSSL_INCLUDE_DIR})
else()
  target_sources(shears_tools PRIVATE hub/no_pull.cpp)
endif()
if(NOT SHEARS_STATIC)
  target_sources(shears_tools PRIVATE cli/late_library.cpp)
  find_path(EDIT_INCLUDE_DIR histedit.h)
  find_library(EDIT_LIBRARY edit)
endif()
if(EDIT_INCLUDE_DIR AND EDIT_LIBRARY)
  target_sources(shears_tools PRIVATE chat/line_editor.cpp)
  shears_load_late(shears_tools SHEARS_LIBEDIT ${EDIT_LIBRARY} ${EDIT_INCLUDE_DIR})
else()
  message(STATUS "This build leaves out libedit, so shears chat has no line editing")
  target_sources(shears_tools PRIVATE chat/no_line_editor.cpp)
endif()

add_executable(shears main.cpp)
target_link_libraries(shears PRIVATE shears_tools)
set_target_properties(shears PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SHEARS_STATIC)
  # The time goes into the library, so a binary for a device has the rest small.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT has_lto LANGUAGES CXX)
  foreach(target shears_tools shears)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${has_lto})
  endforeach()
  target_link_options(shears PRIVATE $<$<CONFIG:Release>:-Os>)
else()
  add_subdirectory(serve)
endif()

if(SHEARS_TESTS AND SHEARS_ONEDNN AND SHEARS_FOR_x86_64)
  add_executable(onednn_shapes benchmarks/onednn_shapes.cpp)
  target_link_libraries(onednn_shapes PRIVATE shears_tools)
endif()
