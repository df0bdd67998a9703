import Kv.Lemmas.Transaction
import Kv.Model.Batch

/-! A decided batch is a run of the specification, and so is what is left of it after a failure. -/

namespace Kv

/-- The decisions are the specification's answers, on a way from one state to another. -/
inductive Sound : State → List Decision → State → Prop
  | nil {s} : Sound s [] s
  | cons {s d ds s'} (answer : d.answer = (s.write d.job.write).1)
      (noRecords : d.inFrame = false → (s.write d.job.write).2 = s)
      (rest : Sound (s.write d.job.write).2 ds s') : Sound s (d :: ds) s'

theorem decideBatch_jobs (s : State) (overlay : Overlay) (jobs : List Job) :
    (decideBatch s overlay jobs).decisions.map (·.job) = jobs := by
  induction jobs generalizing overlay <;> simp [decideBatch, *]

private theorem sound_over {s : State} {overlay : Overlay} (jobs : List Job)
    (sees : Transaction.Sees ⟨s, overlay⟩ (s.apply overlay.records))
    (unbroken : (s.apply overlay.records).Unbroken) :
    Sound (s.apply overlay.records) (decideBatch s overlay jobs).decisions
      (s.apply (decideBatch s overlay jobs).frame) := by
  induction jobs generalizing overlay with
  | nil => exact .nil
  | cons job jobs ih =>
    have ⟨answer, applied, sees⟩ := Transaction.run_agrees sees unbroken job.write
    have ih := @ih (overlay.accept s (Transaction.run ⟨s, overlay⟩ job.write).2)
    rw [Overlay.accept_records, State.apply_append, applied] at ih
    refine .cons answer (fun empty => ?_) (ih sees (unbroken.write _))
    have : (Transaction.run ⟨s, overlay⟩ job.write).2 = [] :=
      List.isEmpty_iff.mp ((Bool.not_eq_false' _).mp empty)
    rw [this] at applied
    exact applied.symm

theorem decideBatch_sound {s : State} (unbroken : s.Unbroken) (jobs : List Job) :
    Sound s (decideBatch s {} jobs).decisions (s.apply (decideBatch s {} jobs).frame) :=
  sound_over (overlay := {}) jobs (Transaction.sees_state s) unbroken

namespace Sound

variable {s s' : State} {ds : List Decision}

theorem writeAll (h : Sound s ds s') :
    s.writeAll (ds.map (·.job.write)) = (ds.map (·.answer), s') := by
  induction h <;> simp [State.writeAll, *]

/-- The writes without records can be left out. -/
theorem inFrame (h : Sound s ds s') : Sound s (ds.filter (·.inFrame)) s' := by
  induction h with
  | nil => exact .nil
  | @cons _ d _ _ answer noRecords _ ih =>
    cases inFrame : d.inFrame <;> simp only [List.filter, inFrame]
    · rwa [noRecords inFrame] at ih
    · exact .cons answer noRecords ih

/-- The writes before the first with records hold whatever becomes of the frame. -/
theorem split (h : Sound s ds s') :
    Sound s (ds.takeWhile (!·.inFrame)) s ∧ Sound s (ds.dropWhile (!·.inFrame)) s' := by
  induction h with
  | nil => exact ⟨.nil, .nil⟩
  | @cons _ d _ _ answer noRecords rest ih =>
    cases inFrame : d.inFrame <;> simp only [List.takeWhile, List.dropWhile, inFrame, not]
    · have same := noRecords inFrame
      rw [same] at ih
      exact ⟨.cons answer noRecords (same.symm ▸ ih.1), ih.2⟩
    · exact ⟨.nil, .cons answer noRecords rest⟩

end Sound

end Kv
