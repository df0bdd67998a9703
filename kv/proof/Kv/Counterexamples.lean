import Kv.Theorems

/-!
The theorems can fail. Each variant changes one action of the machine, and has a run whose history
is not linearizable. The last section shows that the unchanged machine does serve requests.
-/

namespace Kv.Counterexamples

abbrev Step := Machine → Action → Option Machine

/-- The history of a run from an empty store, or an empty one if some action is not enabled. -/
def historyOf (step : Step) (actions : List Action) : History :=
  ((actions.foldlM step {}).map (·.history)).getD []

/-- The actions that store `jobs` as one batch, and answer them. -/
def commit (jobs : List Job) : List Action :=
  jobs.map .enqueue ++ [.take jobs.length, .decide, .write, .sync, .apply] ++
    jobs.map fun _ => .reply 0

/-- The machine, with another way to decide a batch. -/
def deciding (decideBatch : State → List Job → Batch) : Step := fun m action =>
  match action, m.phase with
  | .decide, .taken jobs => some { m with phase := .decided (decideBatch m.memory jobs) }
  | _, _ => m.step action

/-- Client `id` tries to append number 0 to log 0. -/
def appendZero (id : Nat) : Job := ⟨id, { ops := [.append 0 0 id] }⟩

def put (id : Nat) : Job := ⟨id, { ops := [.put id id] }⟩

/-! ## No overlay -/

/-- Each write is decided against the durable state alone. -/
def noOverlay : Step := deciding fun s jobs =>
  let alone := jobs.map fun job => decideBatch s {} [job]
  ⟨alone.flatMap (·.decisions), alone.flatMap (·.frame)⟩

def race : List Action := commit [appendZero 1, appendZero 2]

/-- Two appends in one batch both win number 0. -/
theorem noOverlay_not_linearizable : ¬(historyOf noOverlay race).Linearizable := fun h =>
  absurd (h.won_once (call := (appendZero 1).call) (other := (appendZero 2).call)
    (log := 0) (seqno := 0)
    ⟨_, 1, 1, [.appended], rfl, by decide, by decide⟩
    ⟨_, 2, 1, [.appended], rfl, by decide, by decide⟩) (by decide)

/-! ## Reply before sync -/

/-- The answers leave as soon as the frame is written, and not when it is applied. -/
def replyBeforeSync : Step := fun m action =>
  match action, m.phase with
  | .write, .decided batch =>
    (m.step .write).map ({ · with outbox := m.outbox ++ answer batch.decisions })
  | .apply, _ => (m.step .apply).map ({ · with outbox := m.outbox })
  | _, _ => m.step action

def crashAfterReply : List Action :=
  [.enqueue (put 1), .take 1, .decide, .write, .reply 0, .crash false, .recover] ++ commit [put 2]

/-- An answered put is lost in a crash, and the next one gets its version. -/
theorem replyBeforeSync_not_linearizable :
    ¬(historyOf replyBeforeSync crashAfterReply).Linearizable := fun h =>
  absurd (h.took_once (call := (put 1).call) (other := (put 2).call) (version := 1)
    ⟨_, [.created], rfl, rfl, by decide⟩
    ⟨_, [.created], rfl, rfl, by decide⟩) (by decide)

/-! ## Truncation that may remove the head -/

/-- A lone truncation is not checked against the head. -/
def headMayGo : Step := deciding fun s jobs =>
  match jobs with
  | [job@⟨_, ⟨[], [.truncate log below]⟩⟩] =>
    let deleted := (s.logs log).length - ((s.logs log).since below).length
    ⟨[⟨job, .committed (s.version + 1) [.deleted deleted], true⟩],
      [.log (s.version + 1) log (.truncate below)]⟩
  | _ => decideBatch s {} jobs

def truncateAll : List Action :=
  commit [appendZero 1] ++ commit [⟨3, { ops := [.truncate 0 1] }⟩] ++ commit [appendZero 2]

/-- The emptied log looks new, so number 0 is won again. -/
theorem headMayGo_not_linearizable : ¬(historyOf headMayGo truncateAll).Linearizable := fun h =>
  absurd (h.won_once (call := (appendZero 1).call) (other := (appendZero 2).call)
    (log := 0) (seqno := 0)
    ⟨_, 1, 1, [.appended], rfl, by decide, by decide⟩
    ⟨_, 2, 3, [.appended], rfl, by decide, by decide⟩) (by decide)

/-! ## The real machine -/

theorem race_has_one_winner :
    (historyOf Machine.step race).take 2 =
      [.respond (appendZero 2).call (.answered (.opFailed 0 (.notNext (some 0)))),
       .respond (appendZero 1).call (.answered (.committed 1 [.appended]))] := by
  decide

/-- After a failed sync neither racer is told that it lost, reads see the old state, and a restart
may bring the write to light. -/
theorem failed_sync_may_take_effect :
    (historyOf Machine.step
      [.enqueue (appendZero 1), .enqueue (appendZero 2), .take 2, .decide, .write, .failSync,
       .reply 0, .reply 0, .startRead 3 (.head 0), .read 0, .reply 0,
       .crash true, .recover, .startRead 4 (.head 0), .read 0, .reply 0]).reverse.drop 2 =
      [.respond (appendZero 2).call .notApplied,
       .respond (appendZero 1).call .unknown,
       .invoke ⟨3, .read (.head 0)⟩,
       .respond ⟨3, .read (.head 0)⟩ (.answered (.head none)),
       .invoke ⟨4, .read (.head 0)⟩,
       .respond ⟨4, .read (.head 0)⟩ (.answered (.head (some (0, ⟨1, 1⟩))))] := by
  decide

end Kv.Counterexamples
