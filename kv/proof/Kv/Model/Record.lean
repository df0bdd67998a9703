import Kv.Spec.State

/-! Decided effects, and applying them. Mirrors `format/record.rs` and `state/`. -/

namespace Kv

inductive LogChange
  | append (seqno : Nat) (value : Value)
  | truncate (below : Nat)

inductive Record
  /-- `none` is the marker of a removed key. -/
  | key (version : Nat) (key : Key) (value : Option Value)
  | log (version : Nat) (log : Key) (change : LogChange)

def Record.version : Record → Nat
  | .key version .. | .log version .. => version

/-- `Logs::append` and `Logs::truncate`, less their guards for replay over a snapshot. -/
def LogChange.apply (version : Nat) (log : Log) : LogChange → Log
  | .append seqno value => log ++ [(seqno, ⟨version, value⟩)]
  | .truncate below => log.since below

def State.applyRecord (s : State) : Record → State
  | .key version key value =>
    { s with version, keys := update s.keys key (value.map (⟨version, ·⟩)) }
  | .log version log change =>
    { s with version, logs := update s.logs log (change.apply version (s.logs log)) }

/-- `State::apply`. It checks no condition. -/
def State.apply (s : State) (records : List Record) : State := records.foldl applyRecord s

structure Span where
  first : Nat
  head : Nat

/-- `Logs::span`. -/
def Log.span (log : Log) : Option Span :=
  match log.first, log.newest with
  | some first, some head => some ⟨first, head⟩
  | _, _ => none

/-- `span_after`. -/
def LogChange.spanAfter (span : Option Span) : LogChange → Option Span
  | .append seqno _ => some ⟨(span.map (·.first)).getD seqno, seqno⟩
  | .truncate below => span.map ({ · with first := below })

end Kv
