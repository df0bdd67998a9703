import Kv.Spec.State

/-!
Seeded requests. There are few keys and logs, and numbers are drawn near those in the state, so
that the writes of one batch often collide and land on both sides of each boundary.
-/

namespace Kv.Random

abbrev Gen := StateM UInt64

/-- A number below `bound`, from the high bits of a linear congruential generator. -/
def below (bound : Nat) : Gen Nat := modifyGet fun (seed : UInt64) =>
  let seed := seed * 6364136223846793005 + 1442695040888963407
  ((seed >>> 33).toNat % bound, seed)

def several {α : Type} (count : Nat) (item : Gen α) : Gen (List α) :=
  (List.range count).mapM fun _ => item

/-- Mostly `n` itself, else a neighbour. -/
def near (n : Nat) : Gen Nat := do
  match ← below 8 with
  | 0 => return n - 1
  | 1 => return n + 1
  | _ => return n

def keyCount := 4
def logCount := 2
def valueCount := 10

def check (s : State) : Gen (Key × Condition) := do
  let key ← below keyCount
  let entry := (s.keys key).getD ⟨s.version, 0⟩
  match ← below 6 with
  | 0 => return (key, .present)
  | 1 => return (key, .absent)
  | 2 => return (key, .versionIn [← near entry.version])
  | 3 => return (key, .versionIn [← below (s.version + 1), ← near entry.version])
  | 4 => return (key, .versionNotIn (← several (← below 3) (near entry.version)))
  | _ => return (key, .value (← near entry.value))

def op (s : State) : Gen Op := do
  let key ← below keyCount
  let log ← below logCount
  let next := (s.logs log).next
  match ← below 13 with
  | 0 | 1 | 2 => return .put key (← below valueCount)
  | 3 | 4 => return .delete key
  | 5 | 6 => return .get key
  | 7 | 8 | 9 => return .append log (← near next) (← below valueCount)
  -- A writer that has not looked since the log was shorter.
  | 10 => return .append log (← below (next + 1)) (← below valueCount)
  | 11 => return .truncate log (← near (next - 1))
  | _ => return .truncate log ((s.logs log).first.getD 0 + (← below 4) - 1)

/-- Each op is drawn for the state that the ops before it leave. -/
def ops (s : State) : Nat → Gen (List Op)
  | 0 => return []
  | count + 1 => do
    let first ← op s
    return first :: (← ops (s.write { ops := [first] }).2 count)

def write (s : State) : Gen Write := do
  let checks ← several ((← below 6) - 3) (check s)
  -- This takes a version even when the key was absent, and so ends as it began.
  if (← below 25) == 0 then
    let key ← below keyCount
    return ⟨checks, [.put key 0, .delete key]⟩
  return ⟨checks, ← ops s (max 1 ((← below 8) - 2))⟩

def writes (s : State) : Nat → Gen (List Write)
  | 0 => return []
  | count + 1 => do
    let first ← write s
    return first :: (← writes (s.write first).2 count)

def read (s : State) : Gen Read := do
  let log ← below logCount
  match ← below 4 with
  | 0 => return .get (← below keyCount)
  | 1 => return .head log
  | 2 => return .scan log ((s.logs log).next + 1 - (← below 6)) (1 + (← below 3))
  | _ => return .query (← several (← below 2) (check s)) (← several 2 (below keyCount))

end Kv.Random
