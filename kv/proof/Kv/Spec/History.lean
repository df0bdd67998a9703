import Kv.Spec.State

/-!
The concurrent specification: linearizability.

A history is what clients see. It is linearizable if each call can be given one point, after its
invocation and before its answer, at which it takes effect on the sequential specification.
Histories and traces are lists with the newest item first.
-/

namespace Kv

/-- The id tells equal requests apart. -/
structure Call where
  id : Nat
  request : Request
  deriving DecidableEq

inductive Outcome
  | answered (answer : Answer)
  /-- Refused for want of room or of a working disk, and certainly not stored. -/
  | notApplied
  /-- The sync failed. Like a call with no response, it may take effect later, or never. -/
  | unknown
  deriving DecidableEq

inductive Event
  | invoke (call : Call)
  | respond (call : Call) (outcome : Outcome)
  deriving DecidableEq

abbrev History := List Event

/-- An event, or the point that settles a call: it takes effect there, or is refused for good. -/
inductive Mark
  | event (event : Event)
  | point (call : Call) (outcome : Outcome)

abbrev Trace := List Mark

def Trace.history : Trace → History
  | [] => []
  | .event event :: past => event :: history past
  | .point .. :: past => history past

/-- The store after the calls that took effect, in the order of their points. -/
def Trace.state : Trace → State
  | [] => {}
  | .point call (.answered _) :: past => ((state past).serve call.request).2
  | _ :: past => state past

/-- The call has been invoked, and has no point yet. -/
def Trace.Pending (past : Trace) (call : Call) : Prop :=
  .event (.invoke call) ∈ past ∧ ∀ outcome, .point call outcome ∉ past

/-- The steps of a store on which every request happens atomically. -/
def Trace.Allows (past : Trace) : Mark → Prop
  | .event (.invoke call) => .event (.invoke call) ∉ past
  | .point call outcome =>
    past.Pending call ∧
      (outcome = .answered (past.state.serve call.request).1 ∨ outcome = .notApplied)
  | .event (.respond call outcome) => .point call outcome ∈ past ∨ outcome = .unknown

/-- Every step is allowed by those before it. -/
def Trace.Atomic : Trace → Prop
  | [] => True
  | mark :: past => Allows past mark ∧ Atomic past

def History.Linearizable (history : History) : Prop :=
  ∃ trace : Trace, trace.Atomic ∧ trace.history = history

/-- The call was told that it appended number `seqno` to `log`. -/
def History.Won (history : History) (call : Call) (log : Key) (seqno : Nat) : Prop :=
  ∃ write value version results, call.request = .write write ∧
    .append log seqno value ∈ write.ops ∧
    .respond call (.answered (.committed version results)) ∈ history

/-- The call was told that it changed the store, at `version`. -/
def History.Took (history : History) (call : Call) (version : Nat) : Prop :=
  ∃ write results, call.request = .write write ∧ results.any OpResult.changes ∧
    .respond call (.answered (.committed version results)) ∈ history

end Kv
