//! The store's behaviour on the simulated disk. Tests on real files are in `kv/tests`.

mod batches;
mod compaction;
mod damaged_backup;
mod damaged_log;
mod damaged_snapshot;
mod defragment;
mod disk_space;
mod documented_bytes;
mod every_crash_point;
mod expiry;
mod failed_log;
mod forged_frames;
mod full_disk;
mod held_sync;
mod leases;
mod limits;
mod logs;
mod past;
mod queues;
mod random_faults;
mod repair;
mod required_syncs;
mod retries;
mod shipping;
mod threads;
mod upgrade;
