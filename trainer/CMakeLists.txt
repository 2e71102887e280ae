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
    data/files data/text data/schema data/formats data/rows data/schema_factory data/datasets
    data/synthetic

    parameters parameters/grpc loop checkpoint

    paddle saving models scoring
  HOT data parameters loop scoring
  LIBRARIES ZLIB::ZLIB absl::strings
)
