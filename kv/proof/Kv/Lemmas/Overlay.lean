import Kv.Model.Transaction

/-! What a write's records do to the state and to the overlay, key by key and log by log. -/

namespace Kv

/-- Folds the changes that belong to `log`. -/
def foldLog {α : Type} (f : α → LogChange → α) (log : Key) (start : α)
    (changes : List (Key × LogChange)) : α :=
  changes.foldl (fun value change => if log = change.1 then f value change.2 else value) start

/-- The entry of `key` once the staged keys lie over `below`. -/
def Staging.over (g : Staging) (version : Nat) (key : Key) (below : Option Entry) : Option Entry :=
  match g.keys.lookup key with
  | some value => value.map (⟨version, ·⟩)
  | none => below

/-- A log that has a span keeps one, so a layer never hides the one below with `none`. -/
theorem LogChange.spanAfter_or (change : LogChange) (upper lower : Option Span) :
    (change.spanAfter (upper.or lower)).or lower = change.spanAfter (upper.or lower) := by
  cases change <;> cases upper <;> cases lower <;> rfl

theorem State.apply_append (s : State) (a b : List Record) :
    s.apply (a ++ b) = (s.apply a).apply b := List.foldl_append

theorem State.apply_drain (s : State) (g : Staging) (version : Nat) :
    s.apply (g.drain version) =
      { version := if g.isEmpty then s.version else version
        keys := fun key => g.over version key (s.keys key)
        logs := fun log => foldLog (LogChange.apply version) log (s.logs log) g.logChanges } := by
  have logs (changes : List (Key × LogChange)) (s : State) :
      s.apply (changes.map fun (log, change) => .log version log change) =
        ⟨if changes.isEmpty then s.version else version, s.keys,
          fun log => foldLog (LogChange.apply version) log (s.logs log) changes⟩ := by
    induction changes generalizing s with
    | nil => rfl
    | cons change changes ih =>
      simp only [apply, List.map_cons, List.foldl_cons] at ih ⊢
      simp only [ih, applyRecord, foldLog, update, mk.injEq]
      exact ⟨by simp, trivial, by funext log; by_cases h : log = change.1 <;> simp [h]⟩
  have keys (staged : List (Key × Option Value)) :
      s.apply (staged.reverse.map fun (key, value) => .key version key value) =
        ⟨if staged.isEmpty then s.version else version,
          fun key => Staging.over { keys := staged } version key (s.keys key), s.logs⟩ := by
    induction staged with
    | nil => rfl
    | cons pair staged ih =>
      rw [List.reverse_cons, List.map_append, apply_append, ih]
      simp only [apply, List.map, List.foldl, applyRecord, mk.injEq]
      exact ⟨by simp, by funext key; grind [update, Staging.over], trivial⟩
  rw [Staging.drain, apply_append, logs, keys]
  congr 1
  grind [Staging.isEmpty]

namespace Overlay

theorem accept_records (o : Overlay) (s : State) (records : List Record) :
    (o.accept s records).records = o.records ++ records := by
  induction records generalizing o with
  | nil => simp [accept]
  | cons record records ih => exact (ih _).trans (by cases record <;> simp [acceptRecord])

/-- Keys and the version follow the state for any records at all. -/
theorem accept_follows {o : Overlay} {s base : State} (records : List Record)
    (keys : o.entry s = base.keys) (version : o.version s = base.version) :
    (o.accept s records).entry s = (base.apply records).keys ∧
      (o.accept s records).version s = (base.apply records).version := by
  induction records generalizing o base with
  | nil => exact ⟨keys, version⟩
  | cons record records ih =>
    refine ih ?_ (by cases record <;> rfl)
    cases record with
    | log => exact keys
    | key _ key =>
      funext other
      by_cases h : other = key <;> simp [acceptRecord, entry, State.applyRecord, update, ← keys, h]

theorem accept_span (o : Overlay) (s : State) (g : Staging) (version : Nat) (log : Key) :
    (o.accept s (g.drain version)).span s log =
      foldLog LogChange.spanAfter log (o.span s log) g.logChanges := by
  have keys (staged : List (Key × Option Value)) (o : Overlay) :
      (o.accept s (staged.map fun (key, value) => .key version key value)).span s log =
        o.span s log := by
    induction staged generalizing o with
    | nil => rfl
    | cons _ _ ih => exact ih _
  have logs (changes : List (Key × LogChange)) (o : Overlay) :
      (o.accept s (changes.map fun (log, change) => .log version log change)).span s log =
        foldLog LogChange.spanAfter log (o.span s log) changes := by
    induction changes generalizing o with
    | nil => rfl
    | cons change _ ih =>
      refine (ih _).trans ?_
      by_cases h : log = change.1 <;>
        simp [foldLog, acceptRecord, span, update, h, LogChange.spanAfter_or]
  rw [← keys g.keys.reverse o, ← logs, Staging.drain]
  simp only [accept, List.foldl_append]

end Overlay

end Kv
