import Kv.Model.Machine
import Vectors.Random
import Vectors.Text

/-! Prints `vectors.txt`: seeded runs of `Machine.step`, with the answers that it gives. -/

open Kv Kv.Random

abbrev Run := StateT Machine (StateT UInt64 IO)

def draw {α : Type} (gen : Gen α) : Run α := modifyGetThe UInt64 gen.run

def act (actions : List Action) : Run Unit := do
  let some m := actions.foldlM Machine.step (← get)
    | throw (IO.userError "an action is not enabled")
  set m

/-- Delivers every reply, and prints it beside its request. -/
def deliver : Run Unit := do
  for (call, outcome) in (← get).outbox do
    let .answered answer := outcome | throw (IO.userError "a request was refused")
    act [.reply 0]
    IO.println s!"{call.request.text} -> {answer.text}"

def commit (writes : List Write) : Run Unit := do
  for write in writes do act [.enqueue ⟨(← get).history.length, write⟩]
  act [.take writes.length, .decide]
  let needsSync := !((← get).phase matches .decided ⟨_, []⟩)
  act (if needsSync then [.write, .sync, .apply] else [.skipSync])
  deliver
  IO.println s!"commit -> {if needsSync then "sync" else "no sync"} v{(← get).memory.version}"

def look (reads : List Read) : Run Unit := do
  for read in reads do act [.startRead (← get).history.length read, .read 0]
  deliver

/-- Restarts, and reads everything. -/
def reopen : Run Unit := do
  act [.crash false, .recover]
  IO.println s!"reopen -> v{(← get).memory.version}"
  look ((List.range keyCount).map .get ++ (List.range logCount).map (.scan · 0 1000))

def run (batches : Nat) : Run Unit := do
  for _ in List.range batches do
    let most := if (← draw (below 3)) == 0 then 2 else 12
    commit (← draw (writes (← get).memory (1 + (← draw (below most)))))
    look [← draw (read (← get).memory)]
    if (← draw (below 8)) == 0 then reopen
  reopen

def main : IO Unit := do
  IO.println "# Printed by Vectors/Main.lean. To print it again: .ci/proof --update"
  for seed in List.range' 1 20 do
    IO.println s!"seed {seed}"
    ((run 12).run' {}).run' seed.toUInt64
