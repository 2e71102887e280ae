// Makes a DataSchema without reading data: from variables, from its stored form, or from another.
#include <google/protobuf/util/json_util.h>

#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {

DataSchema DataSchema::of_variables(const std::vector<Variable>& use_var,
                                    const std::string& format) {
  if (format != "multislot" && format != "slot")
    fail_argument("variables are fed from multislot or slot text, not {}", quote(format));
  if (use_var.empty()) fail_argument("use_var needs at least one variable");
  Schema schema;
  schema.set_format(format);
  schema.set_dtype("float32");
  for (const Variable& variable : use_var) {
    const VarDesc var = variable.desc();
    const int64_t width = element_count(var.shape, 1);
    expect_var(var.kind == VarKind::kTensor && var.shape[0] == kUnknownDim && width > 0 &&
                   width <= kMaxColumnWidth &&
                   (var.lod_level == 0 || var.shape == Shape{kUnknownDim, 1}),
               var, "an input of [-1, ...], or of [-1, 1] with a lod_level");
    Column& column = add_column(schema, var.name, Column::VARIABLE);
    column.set_dtype(std::string(dtype_name(var.dtype)));
    column.set_width(var.lod_level == 0 ? static_cast<int>(width) : 0);
    column.mutable_shape()->Assign(var.shape.begin() + 1, var.shape.end());
  }
  return SchemaAccess::make(std::move(schema));
}

DataSchema DataSchema::parse(std::string_view text) {
  Schema schema;
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(text), &schema);
  if (!status.ok())
    fail(ErrorCode::kBadData, "this is not a data schema: {}", printable(status.ToString()));
  format_named(schema.format());  // Throws if the format is unknown.
  return SchemaAccess::make(std::move(schema));
}

DataSchema DataSchema::with_layout(const FileLayout& layout) const {
  Schema schema = state_->schema;
  if (layout.no_header || !layout.columns.empty()) schema.set_has_header(false);
  if (!layout.columns.empty())
    schema.mutable_positions()->Assign(layout.columns.begin(), layout.columns.end());
  if (layout.delimiter) schema.set_delimiter(checked_delimiter(*layout.delimiter));
  return SchemaAccess::make(std::move(schema));
}

}  // namespace flotilla
