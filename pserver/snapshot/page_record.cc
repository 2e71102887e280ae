#include "flotilla/pserver/snapshot/page_record.h"

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/pserver/snapshot/page_index.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/runtime/tensor/tensor_proto.h"

namespace flotilla {
namespace {

Tensor decoded_rows(const Record& record) {
  const RowFormat format = row_format_of(record);
  const int64_t count = record.tensors[0].size();
  const std::byte* stored = bytes_of(record.tensors[1]).data();
  Tensor rows;
  std::byte* out = overwrite_bytes(rows, format.dtype, {count, format.width}).data();
  for (int64_t row = 0; row < count; ++row)
    format.decode_row(stored + row * format.stored_bytes(), out + row * format.plain_bytes());
  return rows;
}

}  // namespace

std::optional<PageLayout> PageLayout::of(const proto::ModelRecord& head) {
  PageLayout layout;
  int count = head.tensors_size();
  if (head.rows().has_index()) layout.index = --count;
  if (head.rows().has_removed()) layout.removed = --count;
  if (!head.has_rows() || !is_page_tensor_count(count)) return std::nullopt;
  layout.is_for_training = std::cmp_equal(count, page_tensor_count(true));
  return layout;
}

Record page_record(const std::string& table, const TablePage& page, RowEncoding encoding) {
  Record record;
  append_page(page, record.tensors);
  proto::ModelRecord::Rows& head = *record.head.mutable_rows();
  head.set_name(table);
  write_page_states(page, head);
  head.set_shard(page.shard);
  head.set_clock(page.clock);
  head.set_replaces_rows(page.replaces_rows);
  head.set_replaces_pending(page.replaces_pending);
  head.set_has_removed(page.removed.defined());
  if (head.has_removed()) record.tensors.push_back(page.removed);
  if (page.usage.defined()) return record;

  head.set_has_index(true);
  record.tensors.push_back(PageIndex::make_slots(page.rows.ids.values<int64_t>()));
  if (encoding == RowEncoding::kPlain) return record;
  const RowFormat format{page.rows.values.dtype(), page.rows.values.shape().at(1), encoding};
  head.mutable_encoding()->set_kind(static_cast<int>(encoding));
  write_tensor_desc(format.dtype, {format.width}, *head.mutable_encoding()->mutable_row());
  record.tensors[1] = format.encode(page.rows.values);
  return record;
}

TablePage page_in(const Record& record) {
  const proto::ModelRecord::Rows& head = record.head.rows();
  TablePage page{.shard = head.shard(),
                 .clock = head.clock(),
                 .replaces_rows = head.replaces_rows(),
                 .replaces_pending = head.replaces_pending()};
  read_page_states(head, page);
  if (record.tensors.empty()) return page;
  const PageLayout layout = PageLayout::of(record.head).value_or(PageLayout());
  read_page_tensors(std::span(record.tensors).first(page_tensor_count(layout.is_for_training)),
                    page);
  if (layout.removed) page.removed = record.tensors[*layout.removed];
  if (head.has_encoding()) page.rows.values = decoded_rows(record);
  return page;
}

RowFormat row_format_of(const Record& record) {
  const Tensor& ids = record.tensors.at(0);
  const Tensor& rows = record.tensors.at(1);
  expect_tensor(ids, kInt64, {kUnknownDim}, "the table's ids");
  if (!record.head.rows().has_encoding()) {
    expect_tensor(rows, rows.dtype(), {ids.size(), kUnknownDim}, "the table's rows");
    return {rows.dtype(), rows.shape()[1]};
  }
  const auto& encoding = record.head.rows().encoding();
  const auto kind = static_cast<RowEncoding>(encoding.kind());
  const RowFormat format{dtype_of(encoding.row()), element_count(shape_of(encoding.row())), kind};
  if ((kind != RowEncoding::kFloat16 && kind != RowEncoding::kInt8) || !is_float(format.dtype) ||
      format.width < 1 ||
      bytes_of(rows).size() / format.stored_bytes() < static_cast<size_t>(ids.size()))
    fail(ErrorCode::kBadData, "the rows of {} do not fit their encoding",
         quote(record.head.rows().name()));
  return format;
}

TablePage weights_of(const TablePage& page, int64_t width) {
  TablePage weights{.shard = page.shard,
                    .rows = {.ids = page.rows.ids},
                    .removed = page.removed,
                    .replaces_rows = page.replaces_rows};
  const Tensor& whole = page.rows.values;
  const int64_t count = row_count(whole);
  std::byte* out = overwrite_bytes(weights.rows.values, whole.dtype(), {count, width}).data();
  const size_t bytes = width * element_size(whole.dtype());
  const size_t stride = row_bytes(whole);
  const std::byte* from = bytes_of(whole).data();
  for (int64_t row = 0; row < count; ++row)
    std::memcpy(out + row * bytes, from + row * stride, bytes);
  return weights;
}

}  // namespace flotilla
