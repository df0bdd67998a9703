import Kv.Lemmas.Log

/-! Writes on the specification keep logs unbroken, and only ever raise heads and the version. -/

namespace Kv.State

/-- `ops` lead from `s` to `s'`: no head fell, and each append won a number in between. -/
structure Grows (s : State) (ops : List Op) (s' : State) : Prop where
  unbroken : s'.Unbroken
  next : ∀ log, (s.logs log).next ≤ (s'.logs log).next
  won : ∀ log seqno value, .append log seqno value ∈ ops →
    (s.logs log).next ≤ seqno ∧ seqno < (s'.logs log).next

theorem runOp_grows {s s' : State} {version op result} (h : s.Unbroken)
    (run : runOp version s op = .ok (result, s')) : Grows s [op] s' := by
  cases op with
  | put | get => cases run; exact ⟨h, by simp, by simp⟩
  | delete => simp only [runOp] at run; split at run <;> cases run <;> exact ⟨h, by simp, by simp⟩
  | append log seqno value =>
    simp only [runOp] at run
    split at run <;> cases run
    subst seqno
    have := (h log).append ⟨version, value⟩
    have := Log.next_append (s.logs log) (s.logs log).next ⟨version, value⟩
    exact ⟨fun other => by have := h other; grind [update], by grind [update], by grind [update]⟩
  | truncate log below =>
    simp only [runOp, ← Log.span_head] at run
    cases span : (s.logs log).span <;> simp only [span, Option.map] at run
    · cases run
    split at run <;> cases run
    have ⟨_, kept, _⟩ := (h log).since span (below := below) (by omega)
    have : ((s.logs log).since below).next = (s.logs log).next := by
      simp [← Log.span_next, kept, span]
    exact ⟨fun other => by have := h other; grind [update], by grind [update], by simp⟩

theorem runOps_grows {s s' : State} {version ops results} (h : s.Unbroken)
    (run : runOps (runOp version) s ops = .ok (results, s')) :
    Grows s ops s' ∧ ∀ log seqno value, .append log seqno value ∈ ops → .appended ∈ results := by
  fun_induction runOps (runOp version) s ops generalizing results s' <;> cases run
  · exact ⟨⟨h, by simp, by simp⟩, by simp⟩
  · rename_i one _ _ more ih
    have first := runOp_grows h one
    have ⟨rest, appended⟩ := ih first.unbroken more
    refine ⟨⟨rest.unbroken, fun log => Nat.le_trans (first.next log) (rest.next log), ?_⟩, ?_⟩
    · intro log seqno value
      have := first.won log seqno value; have := first.next log
      have := rest.won log seqno value; have := rest.next log
      grind
    · intro log seqno value member
      rcases List.mem_cons.mp member with rfl | member
      · simp only [runOp] at one; split at one <;> cases one; simp
      · exact List.mem_cons_of_mem _ (appended _ _ _ member)

/-- A write either takes the next version, or changes nothing and claims nothing. -/
theorem write_cases {s : State} (h : s.Unbroken) (w : Write) :
    (∃ results, (s.write w).1 = .committed (s.version + 1) results ∧
      (s.write w).2.version = s.version + 1 ∧ Grows s w.ops (s.write w).2) ∨
    ((s.write w).2 = s ∧ ∀ version results, (s.write w).1 = .committed version results →
      ¬results.any (·.changes) ∧ ∀ log seqno value, .append log seqno value ∉ w.ops) := by
  fun_cases s.write w
  · rename_i refusal failed
    refine .inr ⟨rfl, fun _ _ _ => ?_⟩
    have ⟨_, _, found⟩ := List.exists_of_findSome?_eq_some failed
    grind
  · simp
  · rename_i run _
    have ⟨⟨unbroken, next, won⟩, _⟩ := runOps_grows h run
    exact .inl ⟨_, rfl, rfl, unbroken, next, won⟩
  · rename_i run unchanged
    refine .inr ⟨rfl, fun _ _ same => ?_⟩
    cases same
    exact ⟨unchanged, fun _ _ _ member =>
      unchanged (List.any_eq_true.mpr ⟨_, (runOps_grows h run).2 _ _ _ member, rfl⟩)⟩

theorem serve_grows {s : State} (h : s.Unbroken) (request : Request) :
    Grows s [] (s.serve request).2 ∧ s.version ≤ (s.serve request).2.version := by
  have same : Grows s [] s := ⟨h, by simp, by simp⟩
  cases request with
  | read => exact ⟨same, Nat.le_refl _⟩
  | write w =>
    rcases write_cases h w with ⟨_, _, version, grows⟩ | ⟨unchanged, _⟩
    · exact ⟨⟨grows.unbroken, grows.next, by simp⟩, by simp [serve, version]⟩
    · simpa [serve, unchanged]

theorem Unbroken.write {s : State} (h : s.Unbroken) (w : Write) : (s.write w).2.Unbroken :=
  (serve_grows h (.write w)).1.unbroken

theorem empty_unbroken : State.Unbroken {} := fun _ => ⟨0, rfl⟩

end Kv.State
