import Kv.Model.Transaction
import Kv.Spec.History

/-! Deciding a batch, and what its writes are told. Mirrors `decide/mod.rs` and `commit_frame`. -/

namespace Kv

/-- A write on its way from a client to the store. -/
structure Job where
  id : Nat
  write : Write

def Job.call (job : Job) : Call := ⟨job.id, .write job.write⟩

structure Decision where
  job : Job
  answer : Answer
  /-- Whether the write has records. -/
  inFrame : Bool

def Decision.call (d : Decision) : Call := d.job.call

structure Batch where
  decisions : List Decision
  frame : List Record

/-- `Batch::decide`, for each write in turn. The state stays as it is. -/
def decideBatch (s : State) (overlay : Overlay) : List Job → Batch
  | [] => ⟨[], overlay.records⟩
  | job :: jobs =>
    let (answer, records) := Transaction.run ⟨s, overlay⟩ job.write
    let rest := decideBatch s (overlay.accept s records) jobs
    { rest with decisions := ⟨job, answer, !records.isEmpty⟩ :: rest.decisions }

abbrev Replies := List (Call × Outcome)

def answer (decisions : List Decision) : Replies :=
  decisions.map fun d => (d.call, .answered d.answer)

def tell (outcome : Outcome) (decisions : List Decision) : Replies :=
  decisions.map fun d => (d.call, outcome)

namespace Batch

/-- The writes before the first that has records. They saw only the durable state. -/
def standing (b : Batch) : List Decision := b.decisions.takeWhile (!·.inFrame)

/-- From the first write with records on, every answer leans on the sync. -/
def leaning (b : Batch) : List Decision := b.decisions.dropWhile (!·.inFrame)

/-- The replies when nothing of the frame reached the log. -/
def abandoned (b : Batch) : Replies := answer b.standing ++ tell .notApplied b.leaning

/-- The replies when writing or syncing the frame failed. -/
def failed (b : Batch) : Replies :=
  answer b.standing ++ tell .notApplied (b.leaning.filter (!·.inFrame)) ++
    tell .unknown (b.leaning.filter (·.inFrame))

end Batch

end Kv
