#include "flotilla/trainer/data/arrow/arrow_cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/float16.h>
#include <arrow/util/string.h>
#include <arrow/util/utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "flotilla/trainer/data/arrow/arrow_errors.h"

namespace flotilla {
namespace {

using ColumnType = TableColumn::Type;
using ArrayPointer = std::shared_ptr<arrow::Array>;

// Spark ML stores a vector as this struct. The type is 0 if it is sparse, and 1 if it is dense.
bool is_spark_vector(const arrow::DataType& type) {
  const auto has = [&](int position, const char* name, arrow::Type::type id) {
    return type.field(position)->name() == name && type.field(position)->type()->id() == id;
  };
  const auto holds = [&](int position, arrow::Type::type id) {
    return type.field(position)->type()->field(0)->type()->id() == id;
  };
  return type.id() == arrow::Type::STRUCT && type.num_fields() == 4 &&
         has(0, "type", arrow::Type::INT8) && has(1, "size", arrow::Type::INT32) &&
         has(2, "indices", arrow::Type::LIST) && holds(2, arrow::Type::INT32) &&
         has(3, "values", arrow::Type::LIST) && holds(3, arrow::Type::DOUBLE);
}

bool is_any_list(arrow::Type::type id) {
  return id != arrow::Type::MAP && (arrow::is_list_like(id) || arrow::is_list_view(id));
}

ColumnType type_of_scalar(const arrow::DataType& type) {
  const arrow::Type::type id = type.id();
  if (id == arrow::Type::NA) return ColumnType::kNull;
  if (arrow::is_decimal(id)) {
    const bool is_whole = static_cast<const arrow::DecimalType&>(type).scale() <= 0;
    return is_whole ? ColumnType::kCategory : ColumnType::kNumber;
  }
  if (arrow::is_floating(id)) return ColumnType::kNumber;
  if (id == arrow::Type::BOOL || id == arrow::Type::DURATION || arrow::is_integer(id) ||
      (arrow::is_temporal(id) && !arrow::is_interval(id)))
    return ColumnType::kCategory;
  if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
      id == arrow::Type::FIXED_SIZE_BINARY)
    return ColumnType::kText;
  return ColumnType::kUnsupported;
}

// It and CellPackerMaker::make must come to a type's columns in the same order.
void add_columns_of(const arrow::DataType& type, const std::string& name, bool is_in_list,
                    std::vector<TableColumn>& columns) {
  const auto add = [&](ColumnType kind) { columns.push_back({name, kind, type.ToString()}); };
  const auto add_inner = [&](const std::shared_ptr<arrow::DataType>& inner, bool is_listed) {
    add_columns_of(*inner, name, is_listed, columns);
  };
  if (type.id() == arrow::Type::EXTENSION) {
    add_inner(static_cast<const arrow::ExtensionType&>(type).storage_type(), is_in_list);
  } else if (type.id() == arrow::Type::DICTIONARY) {
    add_inner(static_cast<const arrow::DictionaryType&>(type).value_type(), is_in_list);
  } else if (is_spark_vector(type)) {
    add(is_in_list ? ColumnType::kUnsupported : ColumnType::kSparseVector);
  } else if (type.id() == arrow::Type::STRUCT) {
    for (const auto& field : type.fields())
      add_columns_of(*field->type(), name + "." + field->name(), is_in_list, columns);
  } else if (is_any_list(type.id())) {
    add_inner(type.field(0)->type(), true);
  } else if (const ColumnType kind = type_of_scalar(type);
             !is_in_list || kind == ColumnType::kUnsupported) {
    add(kind);
  } else {
    add(kind == ColumnType::kNumber ? ColumnType::kNumberList : ColumnType::kList);
  }
}

// `exact` takes the value and returns it as a double. It is not called for a count.
template <typename Float, typename Exact>
[[gnu::always_inline]] inline void add_number(int column, Float value, Exact exact,
                                              PackedRow& row) {
  if (!std::signbit(value) && value <= UINT16_MAX && value == static_cast<uint16_t>(value)) {
    row.add({column, bytes_of_value(static_cast<uint16_t>(value)), Cell::Kind::kCount});
  } else {
    row.add({column, bytes_of_value<double>(exact(value)), Cell::Kind::kNumber});
  }
}

// Makes a packer of a function that takes a row's position and adds that row's cells.
template <typename Pack>
CellPacker for_each_row(const Pack& pack) {
  return [pack](int64_t first, std::span<PackedRow> rows) {
    for (PackedRow& row : rows) pack(first++, row);
  };
}

// Text may have tabs and line breaks. But bytes that are only those would be trimmed to nothing.
bool is_readable_text(std::string_view bytes) {
  const auto is_control = [](uint8_t c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; };
  return (bytes.empty() || bytes.find_first_not_of("\t\n\r") != bytes.npos) &&
         std::ranges::none_of(bytes, is_control) && arrow::util::ValidateUTF8(bytes);
}

// Makes the packers of one field's array and of the arrays within it.
class CellPackerMaker {
 public:
  explicit CellPackerMaker(std::span<const int>& cell_columns) : cell_columns_(cell_columns) {}

  CellPacker make(const ArrayPointer& array, bool is_in_list) {
    switch (array->type_id()) {
      case arrow::Type::EXTENSION:
        return make(static_cast<const arrow::ExtensionArray&>(*array).storage(), is_in_list);
      case arrow::Type::DICTIONARY:
        return of_dictionary(std::static_pointer_cast<arrow::DictionaryArray>(array), is_in_list);
      case arrow::Type::LIST:
        return of_list<arrow::ListArray>(array);
      case arrow::Type::LARGE_LIST:
        return of_list<arrow::LargeListArray>(array);
      case arrow::Type::FIXED_SIZE_LIST:
        return of_list<arrow::FixedSizeListArray>(array);
      case arrow::Type::LIST_VIEW:
        return of_list<arrow::ListViewArray>(array);
      case arrow::Type::LARGE_LIST_VIEW:
        return of_list<arrow::LargeListViewArray>(array);
      default:
        break;
    }
    if (array->type_id() == arrow::Type::STRUCT && !is_spark_vector(*array->type()))
      return of_struct(std::static_pointer_cast<arrow::StructArray>(array), is_in_list);
    const int column = std::exchange(cell_columns_, cell_columns_.subspan(1)).front();
    if (column < 0) return nullptr;
    if (array->type_id() == arrow::Type::STRUCT)
      return of_spark_vector(std::static_pointer_cast<arrow::StructArray>(array), column);
    return of_scalars(array, {column, "", is_in_list ? Cell::Kind::kItem : Cell::Kind::kText});
  }

 private:
  CellPacker of_dictionary(const std::shared_ptr<arrow::DictionaryArray>& array, bool is_in_list) {
    const CellPacker values = make(array->dictionary(), is_in_list);
    if (!values) return nullptr;
    return for_each_row([array, values](int64_t row, PackedRow& packed) {
      if (array->indices()->IsValid(row)) values(array->GetValueIndex(row), {&packed, 1});
    });
  }

  template <typename ListArray>
  CellPacker of_list(const ArrayPointer& any) {
    const auto array = std::static_pointer_cast<ListArray>(any);
    const CellPacker items = make(array->values(), true);
    if (!items) return nullptr;
    return for_each_row([array, items](int64_t row, PackedRow& packed) {
      if (array->IsNull(row)) return;
      const int64_t first = array->value_offset(row);
      for (int64_t i = 0; i < array->value_length(row); ++i) items(first + i, {&packed, 1});
    });
  }

  CellPacker of_struct(const std::shared_ptr<arrow::StructArray>& array, bool is_in_list) {
    std::vector<CellPacker> fields;
    for (const ArrayPointer& field : array->fields()) {
      if (CellPacker packer = make(field, is_in_list)) fields.push_back(std::move(packer));
    }
    return for_each_row([array, fields](int64_t row, PackedRow& packed) {
      if (array->IsNull(row)) return;
      for (const CellPacker& field : fields) field(row, {&packed, 1});
    });
  }

  static CellPacker of_spark_vector(const std::shared_ptr<arrow::StructArray>& array, int column) {
    using std::static_pointer_cast;
    const auto types = static_pointer_cast<arrow::Int8Array>(array->field(0));
    const auto sizes = static_pointer_cast<arrow::Int32Array>(array->field(1));
    const auto index_lists = static_pointer_cast<arrow::ListArray>(array->field(2));
    const auto value_lists = static_pointer_cast<arrow::ListArray>(array->field(3));
    const auto indices = static_pointer_cast<arrow::Int32Array>(index_lists->values());
    const auto values = static_pointer_cast<arrow::DoubleArray>(value_lists->values());
    return for_each_row([=](int64_t row, PackedRow& packed) {
      if (array->IsNull(row)) return;
      const bool is_sparse = types->Value(row) == 0;
      const int64_t count = value_lists->value_length(row);
      if (is_sparse && index_lists->value_length(row) != count)
        throw std::runtime_error("a sparse vector does not have an index for each value");
      const int64_t size = is_sparse ? sizes->Value(row) : count;
      packed.add({column, bytes_of_value(size), Cell::Kind::kVectorSize});
      for (int64_t i = 0; i < count; ++i) {
        const Cell::Entry entry{is_sparse ? indices->Value(index_lists->value_offset(row) + i) : i,
                                values->Value(value_lists->value_offset(row) + i)};
        if (entry.value != 0) packed.add({column, bytes_of_value(entry), Cell::Kind::kEntry});
      }
    });
  }

  // Calls `add(array, row, packed)` for each row that has a value. In a list, a missing value has
  // an empty cell, so that the items after it keep their places.
  template <typename Array, typename Add>
  static CellPacker for_values(const ArrayPointer& any, const Cell& empty, Add add) {
    // Array::IsValid is not inlined. Only an array of nulls alone has them without a bitmap.
    const uint8_t* validity = any->null_bitmap_data();
    return for_each_row([array = std::static_pointer_cast<Array>(any),
                         has_nulls = any->null_count() != 0, validity, empty,
                         add](int64_t row, PackedRow& packed) {
      if (!has_nulls ||
          (validity != nullptr && arrow::bit_util::GetBit(validity, array->offset() + row))) {
        add(*array, row, packed);
      } else if (empty.kind == Cell::Kind::kItem) {
        packed.add(empty);
      }
    });
  }

  template <typename Array>
  static CellPacker of_integers(const ArrayPointer& any, const Cell& empty) {
    return for_values<Array>(any, empty, [empty](const Array& array, int64_t row, PackedRow& out) {
      std::array<char, 24> text;
      const char* end = std::to_chars(text.begin(), text.end(), array.Value(row)).ptr;
      out.add({empty.column, {text.data(), end}, empty.kind});
    });
  }

  template <typename Array, typename Exact>
  static CellPacker of_floats(const ArrayPointer& any, const Cell& empty, Exact exact) {
    return for_values<Array>(any, empty, [=](const Array& array, int64_t row, PackedRow& out) {
      add_number(empty.column, array.Value(row), exact, out);
    });
  }

  // Hive and Impala store text as binary. Bytes that are not text become hexadecimal digits.
  template <typename Array>
  static CellPacker of_texts(const ArrayPointer& any, const Cell& empty, bool is_binary) {
    if (is_binary) arrow::util::InitializeUTF8();
    return for_values<Array>(any, empty, [=](const Array& array, int64_t row, PackedRow& out) {
      const std::string_view text = array.GetView(row);
      if (is_binary && !is_readable_text(text)) {
        out.add({empty.column, arrow::HexEncode(text), empty.kind});
      } else {
        out.add({empty.column, text, empty.kind});
      }
    });
  }

  // `empty` is a cell of the column with no text.
  static CellPacker of_scalars(const ArrayPointer& array, const Cell& empty) {
    const arrow::Type::type id = array->type_id();
    switch (id) {
      case arrow::Type::INT8:
        return of_integers<arrow::Int8Array>(array, empty);
      case arrow::Type::INT16:
        return of_integers<arrow::Int16Array>(array, empty);
      case arrow::Type::INT32:
        return of_integers<arrow::Int32Array>(array, empty);
      case arrow::Type::INT64:
        return of_integers<arrow::Int64Array>(array, empty);
      case arrow::Type::UINT8:
        return of_integers<arrow::UInt8Array>(array, empty);
      case arrow::Type::UINT16:
        return of_integers<arrow::UInt16Array>(array, empty);
      case arrow::Type::UINT32:
        return of_integers<arrow::UInt32Array>(array, empty);
      case arrow::Type::UINT64:
        return of_integers<arrow::UInt64Array>(array, empty);
      case arrow::Type::HALF_FLOAT:
        return for_values<arrow::HalfFloatArray>(
            array, empty, [empty](const auto& values, int64_t row, PackedRow& out) {
              const double value = arrow::util::Float16::FromBits(values.Value(row)).ToDouble();
              add_number(empty.column, value, std::identity(), out);
            });
      case arrow::Type::FLOAT:
        return of_floats<arrow::FloatArray>(array, empty, as_written);
      case arrow::Type::DOUBLE:
        return of_floats<arrow::DoubleArray>(array, empty, std::identity());
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return of_texts<arrow::BinaryArray>(array, empty, id == arrow::Type::BINARY);
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return of_texts<arrow::LargeBinaryArray>(array, empty, id == arrow::Type::LARGE_BINARY);
      case arrow::Type::STRING_VIEW:
      case arrow::Type::BINARY_VIEW:
        return of_texts<arrow::BinaryViewArray>(array, empty, id == arrow::Type::BINARY_VIEW);
      case arrow::Type::FIXED_SIZE_BINARY:
        return of_texts<arrow::FixedSizeBinaryArray>(array, empty, true);
      case arrow::Type::BOOL:
        return for_values<arrow::BooleanArray>(
            array, empty, [empty](const auto& values, int64_t row, PackedRow& out) {
              out.add({empty.column, values.Value(row) ? "true" : "false", empty.kind});
            });
      default:
        // Arrow spells decimals and times as it does in CSV.
        return for_values<arrow::Array>(
            array, empty, [empty](const auto& values, int64_t row, PackedRow& out) {
              out.add({empty.column, value_of(values.GetScalar(row))->ToString(), empty.kind});
            });
    }
  }

  std::span<const int>& cell_columns_;
};

}  // namespace

void add_table_columns(const arrow::Field& field, std::vector<TableColumn>& columns) {
  add_columns_of(*field.type(), field.name(), false, columns);
}

CellPacker make_cell_packer(const ArrayPointer& array, std::span<const int>& cell_columns) {
  return CellPackerMaker(cell_columns).make(array, false);
}

}  // namespace flotilla
