from blind_support import command_line


def test_a_curve_is_shown_as_its_days_and_risk(breast):
    saved = breast.predictions.filter(model="cox").row(0, named=True)
    shown = command_line("show", f"out={breast.out}", f"subject={saved['subject_id']}", "model=cox")
    assert shown.rstrip().endswith(f"accepted: {saved['value']:,.0f} days; risk {saved['risk']:.1%}")
