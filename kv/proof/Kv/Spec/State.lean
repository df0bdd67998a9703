import Kv.Spec.Request

/-! The sequential specification: what one request does when nothing else is going on. -/

namespace Kv

def update {α : Type} (map : Key → α) (key : Key) (new : α) : Key → α :=
  fun other => if other = key then new else map other

/-- Entries with their numbers, oldest first. The type allows gaps; the theorems rule them out. -/
abbrev Log := List (Nat × Entry)

def Log.first (log : Log) : Option Nat := log.head?.map (·.1)

def Log.newest (log : Log) : Option Nat := log.getLast?.map (·.1)

/-- The one number that an append can win. -/
def Log.next (log : Log) : Nat := (log.newest.map (· + 1)).getD 0

/-- The entries numbered `start` and up. -/
def Log.since (log : Log) (start : Nat) : Log := log.filter (start ≤ ·.1)

/-- The numbers are consecutive. -/
def Log.Unbroken (log : Log) : Prop := ∃ first, log.map (·.1) = List.range' first log.length

structure State where
  version : Nat := 0
  keys : Key → Option Entry := fun _ => none
  logs : Key → Log := fun _ => []

def State.Unbroken (s : State) : Prop := ∀ log, (s.logs log).Unbroken

/-- One op of the write that takes `version`. -/
def State.runOp (version : Nat) (s : State) : Op → Except OpFailure (OpResult × State)
  | .put key value =>
    .ok (if (s.keys key).isSome then .replaced else .created,
      { s with keys := update s.keys key (some ⟨version, value⟩) })
  | .delete key =>
    if (s.keys key).isSome then .ok (.deleted 1, { s with keys := update s.keys key none })
    else .ok (.deleted 0, s)
  | .get key => .ok (.got (s.keys key), s)
  | .append log seqno value =>
    if seqno = (s.logs log).next then
      .ok (.appended,
        { s with logs := update s.logs log (s.logs log ++ [(seqno, ⟨version, value⟩)]) })
    else .error (.notNext (s.logs log).newest)
  | .truncate log below =>
    match (s.logs log).newest with
    | none => .error .logNotFound
    | some head =>
      if head < below then .error (.pastHead head)
      else
        let kept := (s.logs log).since below
        .ok (.deleted ((s.logs log).length - kept.length),
          { s with logs := update s.logs log kept })

/-- A write takes the next version if any of its ops changes something. -/
def State.write (s : State) (write : Write) : Answer × State :=
  match failedCheck s.keys write.checks with
  | some refusal => (refusal, s)
  | none =>
    match runOps (State.runOp (s.version + 1)) s write.ops with
    | .error (index, failure) => (.opFailed index failure, s)
    | .ok (results, changed) =>
      if results.any (·.changes) then
        (.committed (s.version + 1) results, { changed with version := s.version + 1 })
      else (.committed s.version results, s)

/-- Writes, one at a time. -/
def State.writeAll (s : State) : List Write → List Answer × State
  | [] => ([], s)
  | write :: writes =>
    let (answer, s) := s.write write
    let (answers, s) := s.writeAll writes
    (answer :: answers, s)

def State.read (s : State) : Read → Answer
  | .get key => .entry (s.keys key)
  | .head log => .head (s.logs log).getLast?
  | .scan log start limit =>
    .page ((s.logs log).first.getD 0) (((s.logs log).since start).take limit)
  | .query checks keys => (s.write ⟨checks, keys.map .get⟩).1

def State.serve (s : State) : Request → Answer × State
  | .write write => s.write write
  | .read read => (s.read read, s)

end Kv
