import Kv.Model.Record

/-! The state as it will be once the batch is durable. Mirrors `decide/overlay.rs`. -/

namespace Kv

/-- The batch's records, indexed. Each lookup falls through to the durable state. -/
structure Overlay where
  records : List Record := []
  /-- `some none` is the marker of a removed key. -/
  keys : Key → Option (Option Entry) := fun _ => none
  spans : Key → Option Span := fun _ => none
  lastVersion : Option Nat := none

namespace Overlay

def entry (o : Overlay) (s : State) (key : Key) : Option Entry := (o.keys key).getD (s.keys key)

def span (o : Overlay) (s : State) (log : Key) : Option Span := (o.spans log).or (s.logs log).span

def version (o : Overlay) (s : State) : Nat := o.lastVersion.getD s.version

def acceptRecord (s : State) (o : Overlay) (record : Record) : Overlay :=
  let o' := { o with records := o.records ++ [record], lastVersion := some record.version }
  match record with
  | .key version key value =>
    { o' with keys := update o.keys key (some (value.map (⟨version, ·⟩))) }
  | .log _ log change =>
    { o' with spans := update o.spans log (change.spanAfter (o.span s log)) }

/-- Takes in the records of one write. -/
def accept (o : Overlay) (s : State) (records : List Record) : Overlay :=
  records.foldl (acceptRecord s) o

end Overlay

end Kv
