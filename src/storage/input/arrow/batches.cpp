#include "storage/input/arrow/batches.hpp"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/type.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>

#include "core/encoding.hpp"
#include "storage/arrow/column.hpp"
#include "storage/arrow/memory.hpp"

namespace knn::arrow_input {
namespace {

using arrow::ipc::Message;
using columnar::value_of;
using Mapping = std::shared_ptr<arrow::io::MemoryMappedFile>;

thread_local const std::string* last_words = nullptr;
struct sigaction earlier_action {};

void on_bus_error(int /*number*/) {
    if (!last_words) {
        ::sigaction(SIGBUS, &earlier_action, nullptr);  // The access is repeated, and meets that.
        return;
    }
    std::ignore = ::write(STDERR_FILENO, last_words->data(), last_words->size());
    ::_exit(static_cast<int>(ExitCode::bad_input));
}

Mapping map_file(const std::string& path) {
    return value_of(arrow::io::MemoryMappedFile::Open(path, arrow::io::FileMode::READ), path);
}

arrow::ipc::IpcReadOptions options_for(std::vector<int> columns) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = columnar::memory_pool();
    options.included_fields = std::move(columns);
    options.use_threads = false;
    return options;
}

/// A stream of only some of another's messages.
class ChosenMessages final : public arrow::ipc::MessageReader {
public:
    ChosenMessages(Mapping file, std::vector<int64_t> offsets)
        : file_(std::move(file)), offsets_(std::move(offsets)) {}

    arrow::Result<std::unique_ptr<Message>> ReadNextMessage() override {
        if (next_ == offsets_.size()) return nullptr;
        ARROW_RETURN_NOT_OK(file_->Seek(offsets_[next_++]));
        return arrow::ipc::ReadMessage(file_.get());
    }

private:
    Mapping file_;
    std::vector<int64_t> offsets_;
    size_t next_ = 0;
};

void add_batch(BatchIndex& index, int64_t rows, const std::string& path) {
    if (rows < 0 || rows > INT64_MAX / (16 * max_columns) - index.first_rows.back())
        throw columnar::damaged_file(path, "it claims an impossible number of rows");
    index.first_rows.push_back(index.first_rows.back() + rows);
}

bool has_own_memory(const arrow::ArrayData& data) {
    return std::ranges::any_of(
               data.buffers,
               [](const auto& buffer) { return buffer && buffer->size() > 0 && buffer->is_mutable(); }) ||
           std::ranges::any_of(data.child_data, [](const auto& child) { return has_own_memory(*child); });
}

}  // namespace

bool was_decoded(const arrow::RecordBatch& batch) {
    return std::ranges::any_of(batch.column_data(), [](const auto& data) { return has_own_memory(*data); });
}

MappedAccess::MappedAccess(const std::string& path)
    : message_("knn_mpi: error: " + path + " was truncated while it was read. Run again once it is whole.\n"),
      outer_(std::exchange(last_words, &message_)) {
    static std::once_flag installed;
    std::call_once(installed, [] {
        struct sigaction action {};
        action.sa_handler = on_bus_error;
        ::sigaction(SIGBUS, &action, &earlier_action);
    });
}

MappedAccess::~MappedAccess() {
    last_words = outer_;
}

Batches::Batches(std::string path, const std::string& index)
    : path_(std::move(path)), is_stream_(InputFile(path_).head(6) != "ARROW1") {
    const MappedAccess access(path_);
    schema_ = is_stream_
                  ? value_of(arrow::ipc::RecordBatchStreamReader::Open(map_file(path_)), path_)->schema()
                  : value_of(arrow::ipc::RecordBatchFileReader::Open(map_file(path_)), path_)->schema();
    if (!index.empty()) {
        index_ = decode<BatchIndex>(index);
    } else if (schema_->num_fields() > 0) {
        is_stream_ ? index_stream() : index_file();
    }
}

/// The footer does not count a batch's rows, so one column is read: a narrow one, if there is any.
void Batches::index_file() {
    const arrow::FieldVector& fields = schema_->fields();
    const auto narrow =
        std::ranges::find_if(fields, [](const auto& field) { return field->type()->bit_width() > 0; });
    const int column = narrow == fields.end() ? 0 : static_cast<int>(narrow - fields.begin());
    const auto reader =
        value_of(arrow::ipc::RecordBatchFileReader::Open(map_file(path_), options_for({})), path_);
    for (int batch = 0; batch < reader->num_record_batches(); ++batch) {
        if (index_.first_rows.back() == 0)
            index_.is_compressed = was_decoded(*value_of(reader->ReadRecordBatch(batch), path_));
        add_batch(index_, read(batch, {column})->num_rows(), path_);
    }
}

void Batches::index_stream() {
    const auto no_columns = arrow::schema(arrow::FieldVector());
    const arrow::ipc::DictionaryMemo no_dictionaries;
    for (int64_t offset = 0;;) {
        const Mapping file = map_file(path_);
        const std::unique_ptr<Message> message =
            value_of(ChosenMessages(file, {offset}).ReadNextMessage(), path_);
        const int64_t end = value_of(file->Tell(), path_);
        if (!message) {
            index_.lacks_end = end == offset;
            if (end == value_of(file->GetSize(), path_)) return;
            throw InputError(
                path_ + " has bytes after its end, perhaps further streams. Save each to a file of its own.");
        }
        if (message->type() == arrow::ipc::MessageType::DICTIONARY_BATCH)
            index_.dictionaries.push_back(offset);
        if (message->type() == arrow::ipc::MessageType::RECORD_BATCH) {
            index_.batches.push_back(offset);
            const auto batch =
                arrow::ipc::ReadRecordBatch(*message, no_columns, &no_dictionaries, options_for({}));
            add_batch(index_, value_of(batch, path_)->num_rows(), path_);
        } else if (message->type() == arrow::ipc::MessageType::SCHEMA && offset > 0) {
            throw columnar::damaged_file(path_, "another stream starts within it");
        }
        offset = end;
    }
}

std::shared_ptr<arrow::RecordBatch> Batches::read(int64_t batch, const std::vector<int>& columns) const {
    std::shared_ptr<arrow::RecordBatch> found;
    if (is_stream_) {
        std::vector<int64_t> offsets{0};
        offsets.insert(offsets.end(), index_.dictionaries.begin(),
                       std::ranges::lower_bound(index_.dictionaries, index_.batches[batch]));
        offsets.push_back(index_.batches[batch]);
        auto messages = std::make_unique<ChosenMessages>(map_file(path_), std::move(offsets));
        const auto reader =
            arrow::ipc::RecordBatchStreamReader::Open(std::move(messages), options_for(columns));
        found = value_of(value_of(reader, path_)->Next(), path_);
    } else {
        // Asked for only some columns, Arrow copies the batch. That is worth it only to spare decompressing.
        const auto options = options_for(index_.is_compressed ? columns : std::vector<int>());
        const auto reader =
            value_of(arrow::ipc::RecordBatchFileReader::Open(map_file(path_), options), path_);
        if (batch < reader->num_record_batches())
            found = value_of(reader->ReadRecordBatch(static_cast<int>(batch)), path_);
        if (found && !index_.is_compressed) found = value_of(found->SelectColumns(columns), path_);
    }
    if (!found) throw columnar::damaged_file(path_, "a record batch is missing");
    if (const arrow::Status status = found->Validate(); !status.ok())
        throw columnar::damaged_file(path_, status.message());
    return found;
}

}  // namespace knn::arrow_input
