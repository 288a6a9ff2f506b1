"""Loop, Scan, If, sequences and functions, against ONNX Runtime."""

import numpy as np
from importing import ImportTest, model_of, onnx_runtime

INTEGERS = {"zero": np.int64(0), "one": np.int64(1), "first": np.array([0]), "second": np.array([1])}


class Control(ImportTest):
    def assert_streams(self, model, imported):
        x = self.normal(7, 1, 3)
        self.assertIn("it can stream", imported.notes)
        np.testing.assert_allclose(imported.stream(x), onnx_runtime(model)({"x": x})["y"][:, 0], atol=1e-5)

    def test_a_for_loop_over_the_steps_streams(self):
        model = model_of(
            """g (float[steps, batch, 3] x) => (float[steps, batch, 3] y) {
              shape = Shape(x)
              steps = Gather(shape, zero)
              state_shape = Shape<start = 1>(x)
              start = ConstantOfShape(state_shape)
              last, y = Loop(steps, , start) <body = b (int64 t, bool go, float[batch, 3] h) => (
                  bool on, float[batch, 3] next, float[batch, 3] out) {
                on = Identity(go)
                now = Gather(x, t)
                past = MatMul(h, w)
                both = Add(now, past)
                next = Tanh(both)
                out = Identity(next)
              }>
            }""",
            w=self.normal(3, 3),
            **INTEGERS,
        )
        self.assert_streams(model, self.assert_agrees(model, {"x": self.normal(5, 2, 3)}))

    def test_a_while_loop_that_only_counts_streams(self):
        """As TensorFlow writes it: the counter, the bound and the input are all carried."""
        model = model_of(
            """g (float[steps, 1, 3] x) => (float[steps, 1, 3] y) {
              shape = Shape(x)
              steps = Gather(shape, zero)
              enter = Less(zero, steps)
              count, bound, same, last, y = Loop(endless, enter, zero, steps, x, start) <body = b (
                  int64 t, bool go, int64 i, int64 n, float[steps, 1, 3] all, float[1, 3] h) => (
                  bool on, int64 after, int64 n2, float[steps, 1, 3] all2, float[1, 3] next, float[1, 3] out) {
                after = Add(i, one)
                on = Less(after, n)
                n2 = Identity(n)
                all2 = Identity(all)
                now = Gather(all, i)
                past = MatMul(h, w)
                both = Add(now, past)
                next = Tanh(both)
                out = Identity(next)
              }>
            }""",
            w=self.normal(3, 3),
            start=self.normal(1, 3),
            endless=np.int64(2**63 - 1),
            **INTEGERS,
        )
        self.assert_streams(model, self.assert_agrees(model, {"x": self.normal(5, 1, 3)}, {"x": self.normal(1, 1, 3)}))

    def test_a_condition_on_data_and_a_value_that_grows(self):
        model = model_of(
            """g (float[2] x, int64 most) => (float[2] last, float[n] all, int64 count, float[m, 2] each) {
              last, all, count, each = Loop(most, yes, x, x, zero) <body = b (
                  int64 t, bool go, float[2] v, float[k] so_far, int64 i) => (
                  bool on, float[2] next, float[l] longer, int64 after, float[2] out) {
                next = Add(v, v)
                longer = Concat<axis = 0>(so_far, next)
                top = ReduceMax<keepdims = 0>(next)
                on = Less(top, limit)
                after = Add(i, one)
                out = Neg(v)
              }>
            }""",
            limit=np.float32(20),
            yes=np.True_,
            **INTEGERS,
        )
        x = np.array([1, -3], "float32")
        self.assert_agrees(model, *({"x": x, "most": np.array(most)} for most in (100, 2, 1)))

    def test_a_list_that_a_loop_appends_to(self):
        model = model_of(
            """g (float[steps, 3] x) => (float[3, n] stacked, float[m] joined, int64 length, float[3] third) {
              parts = SplitToSequence<keepdims = 0>(x)
              steps = SequenceLength(parts)
              none = SequenceEmpty()
              begun = SequenceInsert(none, w)
              all = Loop(steps, , begun) <body = b (int64 t, bool go, seq(float[3]) list) => (
                  bool on, seq(float[3]) longest) {
                on = Identity(go)
                now = SequenceAt(parts, t)
                other = Mul(now, w)
                longer = SequenceInsert(list, now)
                longest = SequenceInsert(longer, other)
              }>
              stacked = ConcatFromSequence<axis = 1, new_axis = 1>(all)
              pair = SequenceConstruct(w, w)
              joined = ConcatFromSequence<axis = 0>(pair)
              length = SequenceLength(all)
              third = SequenceAt(all, two)
            }""",
            w=self.normal(3),
            two=np.int64(2),
        )
        self.assert_agrees(model, {"x": self.normal(4, 3)}, {"x": self.normal(1, 3)})

    def test_scan_with_axes_and_directions(self):
        model = model_of(
            """g (float[2] start, float[2, steps] a, float[steps, 2] b) => (
                float[2] last, float[2, steps] c, float[steps, 2] d) {
              last, c, d = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                                body = s (float[2] h, float[2] p, float[2] q) => (
                                    float[2] next, float[2] u, float[2] v) {
                u = Mul(h, p)
                next = Add(u, q)
                v = Sin(next)
              }>(start, a, b)
            }"""
        )
        self.assert_agrees(model, {"start": self.normal(2), "a": self.normal(2, 5), "b": self.normal(5, 2)})

    def test_branches_of_other_shapes_chosen_by_data(self):
        model = model_of(
            """g (float[n] x, bool wide) => (float[m] y, float[n] z) {
              y, z = If(wide) <
                  then_branch = t () => (float[k] a, float[n] b) { a = Concat<axis = 0>(x, x)  b = Neg(x) },
                  else_branch = e () => (float[k] c, float[n] d) { c = Exp(x)  d = Identity(x) }>
            }"""
        )
        self.assert_agrees(model, *({"x": self.normal(3), "wide": np.array(wide)} for wide in (True, False)))

    def test_a_known_condition_leaves_the_other_branch_out(self):
        model = model_of(
            """g (float[2, 2] x, int64 rate) => (float[2, 2] y) {
              usual = Equal(rate, one)
              y = If(usual) <then_branch = t () => (float[2, 2] a) { a = Neg(x) },
                             else_branch = e () => (float[2, 2] b) { b = Det(x) }>
            }""",
            **INTEGERS,
        )
        x = self.normal(2, 2)
        self.assert_same(self.imported(model, constants=["rate=1"]).run({"x": x}), {"y": -x})
        self.assert_refused(lambda: self.imported(model), '"b" (Det)')

    def test_a_branch_for_other_shapes_fails_only_when_taken(self):
        model = model_of(
            """g (float[2, 3] x, bool usual) => (float[2, 3] y) {
              y = If(usual) <then_branch = t () => (float[2, 3] a) { a = Neg(x) },
                             else_branch = e () => (float[2, 3] b) { b = MatMul(x, x) }>
            }"""
        )
        imported, x = self.imported(model), self.normal(2, 3)
        self.assertIn("a call that takes it fails", imported.warnings)
        self.assert_same(imported.run({"x": x, "usual": np.True_}), {"y": -x})
        self.assert_refused(lambda: imported.run({"x": x, "usual": np.False_}), "cannot run")

    def test_a_squeeze_of_a_free_axis_takes_it_to_be_one(self):
        model = model_of(
            """g (float[2, n] x) => (y) {
              size = Shape<start = 1>(x)
              single = Equal(size, second)
              y = If(single) <then_branch = t () => (a) { a = Squeeze(x, second) },
                              else_branch = e () => (b) { b = Identity(x) }>
            }""",
            **INTEGERS,
        )
        imported = self.assert_agrees(model, {"x": self.normal(2, 1)})
        self.assertIn("squeezes to be 1", imported.warnings)
        self.assert_refused(lambda: imported.run({"x": self.normal(2, 3)}), "")

    def test_functions_take_their_callers_attributes(self):
        model = model_of(
            """g (float[n] x) => (float[n] y) {
              a = local.leak<slope = 0.5>(x)
              y = local.leak(a)
            }
            <domain: "local", opset_import: ["" : 17]>
            leak <slope> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
        )
        self.assert_agrees(model, {"x": self.normal(9)})
