from saxpy import saxpy

result, device = saxpy(2, range(100), [0.5] * 100)
assert result == [2 * i + 0.5 for i in range(100)], f"wrong answer: {result[:3]}"

try:
    saxpy(1, [1, 2], [1])
    message = None
except ValueError as error:
    message = str(error)
assert message == "lengths differ: 2 and 1", message

print("computed on", device)
