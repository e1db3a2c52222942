"""The front end for kernels in Python. It runs a function's syntax tree on numbers that record what is done to them.

Whatever does not depend on the thread or on an array is computed by Python itself, as the tree is walked. The rest
becomes a *script* of scalar instructions, which the compiler turns into its IR.

| module | holds |
| --- | --- |
| `script` | the instructions so far, and the kernel's memories |
| `scalars` | a number that only the run knows, and conversions |
| `integers`, `floats`, `arithmetic` | the operations on those, with Python's and NumPy's meaning |
| `memory`, `indices` | the loads and stores of one element, and what an index makes of a layout |
| `views` | arrays: those of the arguments, of the workgroup and of the thread |
| `reductions`, `sorting`, `loops` | sums, products and orders of their elements, and the loop that a long array takes |
| `tables` | a constant sequence whose index only the run knows |
| `joins` | the variables that carry values to where paths meet |
| `source`, `statements`, `expressions`, `functions` | finding a function's tree, and running it |
| `library` | what stands in for the functions of Python, `math` and NumPy |
"""
