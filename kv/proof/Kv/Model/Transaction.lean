import Kv.Model.Overlay

/-!
One write in progress. It sees what it has staged, then the overlay, then the durable state.
Mirrors `decide/transaction.rs` and `decide/ops.rs`.
-/

namespace Kv

/-- The effects of one write, until it is accepted or refused. -/
structure Staging where
  /-- Each key once, in its final state. -/
  keys : List (Key × Option Value) := []
  logChanges : List (Key × LogChange) := []
  spans : Key → Option Span := fun _ => none

namespace Staging

def isEmpty (g : Staging) : Bool := g.keys.isEmpty && g.logChanges.isEmpty

def set (g : Staging) (key : Key) (value : Option Value) : Staging :=
  { g with keys := (key, value) :: g.keys.filter (·.1 != key) }

def changeLog (g : Staging) (log : Key) (span : Option Span) (change : LogChange) : Staging :=
  { g with
    logChanges := g.logChanges ++ [(log, change)]
    spans := update g.spans log (change.spanAfter span) }

/-- Keys first, then logs. -/
def drain (g : Staging) (version : Nat) : List Record :=
  g.keys.reverse.map (fun (key, value) => .key version key value) ++
    g.logChanges.map (fun (log, change) => .log version log change)

end Staging

/-- What a write is decided against. -/
structure Transaction where
  state : State
  overlay : Overlay

namespace Transaction

/-- The version that the write takes if it changes something. -/
def version (t : Transaction) : Nat := t.overlay.version t.state + 1

def get (t : Transaction) (g : Staging) (key : Key) : Option Entry :=
  match g.keys.lookup key with
  | some value => value.map (⟨t.version, ·⟩)
  | none => t.overlay.entry t.state key

def span (t : Transaction) (g : Staging) (log : Key) : Option Span :=
  (g.spans log).or (t.overlay.span t.state log)

def runOp (t : Transaction) (g : Staging) : Op → Except OpFailure (OpResult × Staging)
  | .put key value =>
    .ok (if (t.get g key).isSome then .replaced else .created, g.set key (some value))
  | .delete key =>
    if (t.get g key).isSome then .ok (.deleted 1, g.set key none) else .ok (.deleted 0, g)
  | .get key => .ok (.got (t.get g key), g)
  | .append log seqno value =>
    let span := t.span g log
    if seqno = (span.map (·.head + 1)).getD 0 then
      .ok (.appended, g.changeLog log span (.append seqno value))
    else .error (.notNext (span.map (·.head)))
  | .truncate log below =>
    match t.span g log with
    | none => .error .logNotFound
    | some span =>
      if span.head < below then .error (.pastHead span.head)
      else if span.first < below then
        .ok (.deleted (below - span.first), g.changeLog log span (.truncate below))
      else .ok (.deleted 0, g)

/-- Judges the checks, then runs the ops in order. A refused write has no records. -/
def run (t : Transaction) (write : Write) : Answer × List Record :=
  match failedCheck (t.get {}) write.checks with
  | some refusal => (refusal, [])
  | none =>
    match runOps t.runOp {} write.ops with
    | .error (index, failure) => (.opFailed index failure, [])
    | .ok (results, g) =>
      (.committed (if g.isEmpty then t.version - 1 else t.version) results, g.drain t.version)

end Transaction

end Kv
