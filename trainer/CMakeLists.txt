flotilla_add_folder(trainer
  PUBLIC_HEADERS
    data/batch.h
    data/data_files.h
    data/data_schema.h
    data/dataset.h
    inference_model.h
    model_options.h
    persistables.h
    predictor.h
    train_from_dataset.h
    trainer_group.h
  SUBFOLDERS
    data/files data/bytes data/text data/schema data/tables data/arrow data/formats data/rows
    data/schema_factory data/datasets data/synthetic

    parameters parameters/grpc loop checkpoint

    paddle saving models scoring
  HOT data parameters loop scoring
  EXCLUDE "/data/arrow/"
  LIBRARIES ZLIB::ZLIB LibArchive::LibArchive simdjson::simdjson nlohmann_json::nlohmann_json
            absl::cleanup absl::flat_hash_map absl::strings absl::time ${CMAKE_DL_LIBS}
)

# Only this module links Arrow. data/tables/table_library.h is its interface.
file(GLOB arrow_sources CONFIGURE_DEPENDS data/arrow/*.cc)
add_library(flotilla_arrow MODULE ${arrow_sources})
flotilla_enable_warnings(flotilla_arrow)
flotilla_compile_together(flotilla_arrow arrow ${arrow_sources})
target_include_directories(flotilla_arrow PRIVATE ${FLOTILLA_INCLUDE_DIR})
target_link_libraries(flotilla_arrow PRIVATE flotilla_arrow_libraries)
set_target_properties(flotilla_arrow PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/flotilla)
