/-!
What clients ask, and what they are told. Keys and values are only ever compared, so numbers
stand for them.
-/

namespace Kv

abbrev Key := Nat
abbrev Value := Nat

structure Entry where
  version : Nat
  value : Value
  deriving DecidableEq

inductive Condition
  | present
  | absent
  | versionIn (versions : List Nat)
  | versionNotIn (versions : List Nat)
  | value (value : Value)
  deriving DecidableEq

def Condition.holds : Condition → Option Entry → Bool
  | .present, entry => entry.isSome
  | .absent, entry => entry.isNone
  | .versionIn versions, entry => entry.any (·.version ∈ versions)
  | .versionNotIn versions, entry => !entry.any (·.version ∈ versions)
  | .value wanted, entry => entry.any (·.value = wanted)

inductive Op
  | put (key : Key) (value : Value)
  | delete (key : Key)
  | get (key : Key)
  | append (log : Key) (seqno : Nat) (value : Value)
  | truncate (log : Key) (below : Nat)
  deriving DecidableEq

/-- Checks, then ops, all or nothing. A conditional put is one check and one op. -/
structure Write where
  checks : List (Key × Condition) := []
  ops : List Op
  deriving DecidableEq

inductive Read
  | get (key : Key)
  | head (log : Key)
  | scan (log : Key) (start limit : Nat)
  /-- A transaction of only checks and gets. -/
  | query (checks : List (Key × Condition)) (keys : List Key)
  deriving DecidableEq

inductive Request
  | write (write : Write)
  | read (read : Read)
  deriving DecidableEq

inductive OpResult
  | created
  | replaced
  | deleted (count : Nat)
  | got (entry : Option Entry)
  | appended
  deriving DecidableEq

/-- Whether the op changed the store. -/
def OpResult.changes : OpResult → Bool
  | .created | .replaced | .appended => true
  | .deleted count => count > 0
  | .got _ => false

inductive OpFailure
  | notNext (head : Option Nat)
  | pastHead (head : Nat)
  | logNotFound
  deriving DecidableEq

inductive Answer
  | committed (version : Nat) (results : List OpResult)
  | conditionFailed (check : Nat) (current : Option Nat)
  | opFailed (op : Nat) (failure : OpFailure)
  | entry (entry : Option Entry)
  | head (head : Option (Nat × Entry))
  | page (first : Nat) (entries : List (Nat × Entry))
  deriving DecidableEq

/-- The refusal for the first check that does not hold, if there is one. -/
def failedCheck (get : Key → Option Entry) (checks : List (Key × Condition)) : Option Answer :=
  checks.zipIdx.findSome? fun ((key, condition), index) =>
    if condition.holds (get key) then none
    else some (.conditionFailed index ((get key).map (·.version)))

/-- Runs ops in order. The first that fails ends the run, and is named by its index. -/
def runOps {σ : Type} (runOp : σ → Op → Except OpFailure (OpResult × σ)) (s : σ) :
    List Op → Except (Nat × OpFailure) (List OpResult × σ)
  | [] => .ok ([], s)
  | op :: ops =>
    match runOp s op with
    | .error failure => .error (0, failure)
    | .ok (result, s) =>
      match runOps runOp s ops with
      | .error (index, failure) => .error (index + 1, failure)
      | .ok (results, s) => .ok (result :: results, s)

end Kv
