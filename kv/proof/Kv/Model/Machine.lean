import Kv.Model.Batch

/-!
The running server: clients, the channel, the committer, readers and the disk. Any action that is
enabled may come next, so the runs of this machine are all the interleavings.
-/

namespace Kv

/-- Where the committer is in `Store::commit_frame`. -/
inductive Phase
  | idle
  | taken (jobs : List Job)
  | decided (batch : Batch)
  | written (batch : Batch)
  | synced (batch : Batch)
  /-- A sync failed. Reads go on, and nothing is written until a restart. -/
  | failed
  | down

structure Machine where
  /-- Reads that have been invoked, and have not taken the lock yet. -/
  reads : List (Nat × Read) := []
  queue : List Job := []
  phase : Phase := .idle
  /-- Replies on their way. They may arrive in any order, or never. -/
  outbox : Replies := []
  memory : State := {}
  synced : List Record := []
  /-- The frame that has been written but not synced, if any. -/
  unsynced : List Record := []
  /-- What the clients have seen. It is no part of the server. -/
  history : History := []

inductive Action
  | enqueue (job : Job)
  | startRead (id : Nat) (read : Read)
  | read (index : Nat)
  /-- A waiting write's client has gone. -/
  | drop (index : Nat)
  /-- Overload, a full disk or memory budget, or an earlier failure. -/
  | refuse (index : Nat)
  | take (count : Nat)
  | decide
  /-- A batch with no records needs no sync. -/
  | skipSync
  /-- The log has no file to put the frame in. -/
  | abandon
  | write
  | sync
  /-- The write or the sync returns an error. The frame may be on the disk or not. -/
  | failSync
  | apply
  | reply (index : Nat)
  /-- A kill, a power cut or a shutdown, which keeps or loses the unsynced frame whole. -/
  | crash (keep : Bool)
  | recover

/-- `Reader`. A query runs as a transaction over an empty overlay. -/
def lookUp (memory : State) : Read → Answer
  | .query checks keys => (Transaction.run ⟨memory, {}⟩ ⟨checks, keys.map .get⟩).1
  | read => memory.read read

/-- `Replay`. -/
def replay (records : List Record) : State := State.apply {} records

namespace Machine

/-- The next machine, unless the action is not enabled. -/
def step (m : Machine) (action : Action) : Option Machine :=
  match action, m.phase with
  | .enqueue job, _ =>
    if .invoke job.call ∈ m.history then none
    else some { m with queue := m.queue ++ [job], history := .invoke job.call :: m.history }
  | .startRead id read, _ =>
    let event := .invoke ⟨id, .read read⟩
    if event ∈ m.history then none
    else some { m with reads := m.reads ++ [(id, read)], history := event :: m.history }
  | .read _, .down => none
  | .read index, _ =>
    m.reads[index]?.map fun (id, read) =>
      { m with
        reads := m.reads.eraseIdx index
        outbox := m.outbox ++ [(⟨id, .read read⟩, .answered (lookUp m.memory read))] }
  | .drop index, _ => some { m with queue := m.queue.eraseIdx index }
  | .refuse index, _ =>
    m.queue[index]?.map fun job =>
      { m with queue := m.queue.eraseIdx index, outbox := m.outbox ++ [(job.call, .notApplied)] }
  | .take count, .idle =>
    some { m with phase := .taken (m.queue.take count), queue := m.queue.drop count }
  | .decide, .taken jobs => some { m with phase := .decided (decideBatch m.memory {} jobs) }
  | .skipSync, .decided ⟨decisions, []⟩ =>
    some { m with phase := .idle, outbox := m.outbox ++ answer decisions }
  | .abandon, .decided batch =>
    some { m with phase := .idle, outbox := m.outbox ++ batch.abandoned }
  | .write, .decided batch => some { m with phase := .written batch, unsynced := batch.frame }
  | .sync, .written batch =>
    some { m with phase := .synced batch, synced := m.synced ++ m.unsynced, unsynced := [] }
  | .failSync, .written batch =>
    some { m with phase := .failed, outbox := m.outbox ++ batch.failed }
  | .apply, .synced batch =>
    some { m with
      phase := .idle
      memory := m.memory.apply batch.frame
      outbox := m.outbox ++ answer batch.decisions }
  | .reply index, _ =>
    m.outbox[index]?.map fun (call, outcome) =>
      { m with outbox := m.outbox.eraseIdx index, history := .respond call outcome :: m.history }
  | .crash keep, _ =>
    some {
      phase := .down
      synced := m.synced
      unsynced := if keep then m.unsynced else []
      history := m.history }
  -- Recovery rewrites and syncs the last frame before it serves.
  | .recover, .down =>
    let records := m.synced ++ m.unsynced
    some { m with phase := .idle, memory := replay records, synced := records, unsynced := [] }
  | _, _ => none

/-- Some sequence of actions leads from an empty store to `m`. -/
def Reachable (m : Machine) : Prop := ∃ actions : List Action, actions.foldlM step {} = some m

/-- What memory would hold after a crash now, and recovery. -/
def recovered (m : Machine) (keep : Bool) : State :=
  replay (m.synced ++ if keep then m.unsynced else [])

end Machine

end Kv
