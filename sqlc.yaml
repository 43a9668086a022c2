version: "2"
sql:
  - engine: postgresql
    schema: migrations
    queries: queries
    gen:
      go:
        package: db
        out: db
        sql_package: pgx/v5
        emit_empty_slices: true
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        output_db_file_name: queries.gen.go
        output_models_file_name: models.gen.go
        output_copyfrom_file_name: copyfrom.gen.go
        output_batch_file_name: batch.gen.go
        output_files_suffix: .gen
        overrides:
          - {db_type: timestamptz, go_type: time.Time}
          - {db_type: timestamptz, nullable: true, go_type: {import: time, type: Time, pointer: true}}
          - {db_type: jsonb, go_type: encoding/json.RawMessage}
          - {db_type: jsonb, nullable: true, go_type: encoding/json.RawMessage}
