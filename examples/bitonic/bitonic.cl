// Numbers in no order, from a multiplicative hash.
kernel void scramble(global uint *keys, uint seed) {
    uint i = get_global_id(0);
    uint mixed = (i + seed) * 2654435761u;
    keys[i] = (mixed ^ (mixed >> 15)) * 2654435761u;
}

// Orders one pair of keys that lie `gap` apart. Runs of `run` keys rise and fall in turn.
kernel void exchange(global uint *keys, uint run, uint gap) {
    uint pair = get_global_id(0);
    uint first = 2 * pair - (pair & (gap - 1)), second = first + gap;
    uint low = min(keys[first], keys[second]), high = max(keys[first], keys[second]);
    bool rising = (first & run) == 0;
    keys[first] = rising ? low : high;
    keys[second] = rising ? high : low;
}
