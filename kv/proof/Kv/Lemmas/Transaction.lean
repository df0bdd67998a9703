import Kv.Lemmas.Overlay
import Kv.Lemmas.Write

/-! One write, decided through the layers, does what the specification says. -/

namespace Kv.Transaction

/-- Through the overlay, a write sees exactly `base`. -/
structure Sees (t : Transaction) (base : State) : Prop where
  keys : t.overlay.entry t.state = base.keys
  spans : ∀ log, t.overlay.span t.state log = (base.logs log).span
  version : t.overlay.version t.state = base.version

theorem sees_state (s : State) : Sees ⟨s, {}⟩ s := ⟨rfl, fun _ => rfl, rfl⟩

/-- The ops so far have staged `g`, and on the specification led from `base` to `now`. -/
structure Staged (t : Transaction) (base : State) (g : Staging) (now : State) : Prop where
  keys : t.get g = now.keys
  spans : ∀ log, t.span g log = (now.logs log).span
  spanChanges : ∀ log,
    t.span g log = foldLog LogChange.spanAfter log (base.logs log).span g.logChanges
  logs : ∀ log, now.logs log = foldLog (LogChange.apply t.version) log (base.logs log) g.logChanges

variable {t : Transaction} {base now : State} {g : Staging}

theorem Staged.set (h : Staged t base g now) (key : Key) (value : Option Value) :
    Staged t base (g.set key value)
      { now with keys := update now.keys key (value.map (⟨t.version, ·⟩)) } := by
  refine ⟨funext fun other => ?_, h.spans, h.spanChanges, h.logs⟩
  have (different : other ≠ key) :
      (g.keys.filter (·.1 != key)).lookup other = g.keys.lookup other := by
    induction g.keys <;> grind
  have := congrFun h.keys other
  grind [get, Staging.set, update]

theorem Staged.changeLog (h : Staged t base g now) (log : Key) (change : LogChange)
    (span : (change.apply t.version (now.logs log)).span = change.spanAfter (now.logs log).span) :
    Staged t base (g.changeLog log (now.logs log).span change)
      { now with logs := update now.logs log (change.apply t.version (now.logs log)) } := by
  have after (other : Key) : t.span (g.changeLog log (now.logs log).span change) other =
      if other = log then change.spanAfter (t.span g other) else t.span g other := by
    by_cases same : other = log <;>
      simp [← h.spans, Transaction.span, Staging.changeLog, update, same, LogChange.spanAfter_or]
  refine ⟨h.keys, fun other => ?_, fun other => ?_, fun other => ?_⟩
  · rw [after, h.spans]; grind [update]
  · rw [after, h.spanChanges]; simp [Staging.changeLog, foldLog]
  · have := h.logs other
    grind [Staging.changeLog, foldLog, update]

theorem runOp_agrees (h : Staged t base g now) (unbroken : now.Unbroken) (op : Op) :
    match now.runOp t.version op with
    | .error failure => t.runOp g op = .error failure
    | .ok (result, next) => ∃ g', t.runOp g op = .ok (result, g') ∧ Staged t base g' next ∧
      g'.isEmpty = (g.isEmpty && !result.changes) := by
  cases op <;> simp only [State.runOp, runOp, h.keys, h.spans]
  case put key value =>
    exact ⟨_, rfl, h.set key (some value),
      by split <;> simp [Staging.set, Staging.isEmpty, OpResult.changes]⟩
  case delete key =>
    cases (now.keys key).isSome
    · exact ⟨_, rfl, h, by simp [OpResult.changes]⟩
    · exact ⟨_, rfl, h.set key none, by simp [Staging.set, Staging.isEmpty, OpResult.changes]⟩
  case get => exact ⟨_, rfl, h, by simp [OpResult.changes]⟩
  case append log seqno value =>
    rw [Log.span_next, Log.span_head]
    by_cases next : seqno = (now.logs log).next
    · simp only [if_pos next]
      exact ⟨_, rfl, h.changeLog log (.append seqno value) (Log.span_append ..),
        by simp [Staging.changeLog, Staging.isEmpty, OpResult.changes]⟩
    · simp only [if_neg next]
  case truncate log below =>
    rw [← Log.span_head]
    cases span : (now.logs log).span <;> simp only [Option.map]
    rename_i s
    by_cases past : s.head < below <;> simp only [past, if_true, if_false]
    have ⟨_, kept, count, same⟩ := (unbroken log).since span (below := below) (by omega)
    by_cases removes : s.first < below <;> simp only [removes, if_true, if_false, count]
    · refine ⟨_, rfl, span ▸ h.changeLog log (.truncate below) ?_, ?_⟩
      · simp [LogChange.apply, LogChange.spanAfter, kept, span]; omega
      · simp [Staging.changeLog, Staging.isEmpty, OpResult.changes, Nat.sub_pos_of_lt removes]
    · have : update now.logs log (now.logs log) = now.logs := by funext; grind [update]
      rw [same (by omega), this, show below - s.first = 0 by omega]
      exact ⟨_, rfl, h, by simp [OpResult.changes]⟩

theorem runOps_agrees (h : Staged t base g now) (unbroken : now.Unbroken) (ops : List Op) :
    match runOps (State.runOp t.version) now ops with
    | .error failure => runOps t.runOp g ops = .error failure
    | .ok (results, next) => ∃ g', runOps t.runOp g ops = .ok (results, g') ∧
      Staged t base g' next ∧ g'.isEmpty = (g.isEmpty && !results.any (·.changes)) := by
  induction ops generalizing g now with
  | nil => exact ⟨g, rfl, h, by simp⟩
  | cons op ops ih =>
    have one := runOp_agrees h unbroken op
    rcases first : now.runOp t.version op with _ | ⟨result, next⟩ <;> rw [first] at one
    · simp only [runOps, first, one]
    obtain ⟨g', one, staged, empty⟩ := one
    have more := ih staged (State.runOp_grows unbroken first).unbroken
    rcases rest : runOps (State.runOp t.version) next ops with _ | _ <;> rw [rest] at more
    · simp only [runOps, first, one, rest, more]
    obtain ⟨g'', more, staged, empty'⟩ := more
    simp only [runOps, first, one, rest, more]
    exact ⟨_, rfl, staged, by simp [empty', empty, Bool.and_assoc]⟩

/-- The answer is the specification's, the records lead to its state, and the next write sees
that state. -/
theorem run_agrees (sees : Sees t base) (unbroken : base.Unbroken) (w : Write) :
    (t.run w).1 = (base.write w).1 ∧ base.apply (t.run w).2 = (base.write w).2 ∧
      Sees ⟨t.state, t.overlay.accept t.state (t.run w).2⟩ (base.write w).2 := by
  have start : Staged t base {} base := ⟨sees.keys, sees.spans, sees.spans, fun _ => rfl⟩
  have version : t.version = base.version + 1 := congrArg (· + 1) sees.version
  have ops := runOps_agrees start unbroken w.ops
  simp only [run, State.write, start.keys, ← version]
  cases failedCheck base.keys w.checks
  case some => exact ⟨rfl, rfl, sees⟩
  rcases spec : runOps (State.runOp t.version) base w.ops with _ | ⟨results, next⟩ <;>
    rw [spec] at ops
  · rw [ops]; exact ⟨rfl, rfl, sees⟩
  obtain ⟨g, ops, staged, empty⟩ := ops
  replace empty : g.isEmpty = !results.any (·.changes) := empty
  simp only [ops]
  cases changes : results.any (·.changes) <;> rw [changes] at empty
  · have : g.drain t.version = [] := by simp_all [Staging.isEmpty, Staging.drain]
    rw [this]
    exact ⟨by simp [empty, version], rfl, sees⟩
  have applied : base.apply (g.drain t.version) = { next with version := t.version } := by
    simp only [State.apply_drain, empty, ← staged.logs, ← sees.keys, ← staged.keys]
    rfl
  have ⟨keys, version⟩ := Overlay.accept_follows (g.drain t.version) sees.keys sees.version
  rw [applied] at keys version
  refine ⟨by simp [empty], applied, keys, fun log => ?_, version⟩
  rw [Overlay.accept_span, sees.spans, ← staged.spanChanges]
  exact staged.spans log

end Kv.Transaction
