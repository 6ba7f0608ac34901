from hypothesis import given, settings
from hypothesis import strategies as st

from onlooker.observed.files.content import Content, Origin

places = st.integers(0, 40)
steps = st.one_of(
    st.tuples(st.sampled_from(["put", "fill"]), places, st.binary(min_size=1, max_size=20)),
    st.tuples(st.sampled_from(["forget", "resize"]), places, st.binary(min_size=1, max_size=20)),
)


@settings(derandomize=True, max_examples=400, database=None, deadline=None)
@given(st.lists(steps, max_size=12))
def test_content_behaves_as_a_list_of_bytes_some_of_them_unknown(script):
    content, model = Content(), []
    for action, start, data in script:
        end = start + len(data)
        if action != "fill":
            model += [0] * (start - len(model))
        if action == "put":
            content.put(start, data, Origin.OBSERVED)
            model[start:end] = data
        elif action == "fill":
            content.fill(start, data, Origin.OBSERVED)
            model[start:end] = [
                new if old is None else old
                for old, new in zip(model[start:end], data, strict=False)
            ]
        elif action == "forget":
            content.mark(start, end, Origin.UNKNOWN)
            model[start:end] = [None] * len(data)
        else:
            content.resize(start)
            del model[start:]
    assert content.read() == bytes(byte or 0 for byte in model)
    unknown = [place for span in content.ranges(Origin.UNKNOWN) for place in range(*span)]
    assert unknown == [place for place, byte in enumerate(model) if byte is None]
