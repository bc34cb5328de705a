from sklearn.datasets import load_digits

rows = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
rows[:1500].to_csv("digits.csv", index=False)
rows[1500:].to_csv("digits_test.csv", index=False)
