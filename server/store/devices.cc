#include "server/store/devices.h"

#include "server/store/rows.h"

namespace warptune::server {
namespace {

void upsert_device(sql::Connection& db, const v1::Device& device) {
  if (const int64_t row = db.integer("SELECT rowid FROM devices WHERE name = ?", device.name())) {
    update_row(db, "devices", row, "UPDATE devices SET message = ?2 WHERE rowid = ?1", device);
  } else {
    insert_row(db, "devices", "INSERT INTO devices VALUES (?, NULL, ?, 0)", device.name(), device);
  }
}

}  // namespace

void DeviceStore::put(const v1::Device& device) {
  database_.write([&](sql::Connection& db) { upsert_device(db, device); });
  ++version_;
}

std::optional<v1::Device> DeviceStore::find(const std::string& name) const {
  return *found_.get(std::to_string(version_) + ' ' + name, [&] {
    return read_one<v1::Device>(database_.query("SELECT rowid, message, * FROM devices WHERE name = ?", name));
  });
}

std::vector<v1::Device> DeviceStore::all() const {
  return read_all<v1::Device>(database_.query("SELECT rowid, message, * FROM devices ORDER BY name"));
}

std::string DeviceStore::last_tuned() const {
  sql::Rows rows = database_.query(
      "SELECT * FROM devices WHERE last_tuned AND instr(name, ?) != 1 ORDER BY last_tuned DESC", kReplayPrefix);
  return next_intact(rows) ? rows.text(0) : "";
}

void DeviceStore::put_probe(std::string_view host_key, const StoredProbe& probe) {
  database_.write([&](sql::Connection& db) {
    db.execute("DELETE FROM probe; DELETE FROM probed_gpus");
    insert_row(db, "probe", "INSERT INTO probe VALUES (?, ?, 0)", host_key, probe.no_gpu_reason);
    for (const StoredProbe::Entry& gpu : probe.gpus) {
      insert_row(db, "probed_gpus", "INSERT INTO probed_gpus VALUES (?, ?, ?, 0)", gpu.ordinal, gpu.uuid, gpu.device);
      upsert_device(db, gpu.device);
    }
  });
  ++version_;
}

std::optional<StoredProbe> DeviceStore::probe(std::string_view host_key) const {
  const auto db = database_.reader();
  sql::Rows row = db->query("SELECT * FROM probe WHERE host_key = ?", host_key);
  if (!row.next() || !is_intact(row)) return std::nullopt;  // A new probe replaces it.
  StoredProbe probe{.no_gpu_reason = row.text(1)};
  sql::Rows gpus = db->query("SELECT * FROM probed_gpus ORDER BY ordinal");
  while (gpus.next()) {
    if (!is_intact(gpus)) return std::nullopt;
    probe.gpus.push_back({static_cast<int>(gpus.integer(0)), gpus.text(1), gpus.message<v1::Device>(2)});
  }
  return probe;
}

}  // namespace warptune::server
