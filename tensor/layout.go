package tensor

// A Layout is the plan of one file. With it, tensors can be written in any
// order and by many workers. Bytes that it does not account for are zero.
type Layout struct {
	Header  []byte  // the start of the file
	Offsets []int64 // where each tensor's bytes go
	Size    int64   // of the whole file
}

// Shards cuts tensors, in order, into runs of at most maxBytes each. A larger
// tensor gets a run to itself. There is always at least one run, and only one
// if maxBytes is 0.
func Shards(tensors []Tensor, maxBytes int64) [][]Tensor {
	var (
		shards [][]Tensor
		start  int
		size   int64
	)
	for i, t := range tensors {
		if maxBytes > 0 && i > start && size+t.Size() > maxBytes {
			shards = append(shards, tensors[start:i:i])
			start, size = i, 0
		}
		size += t.Size()
	}
	return append(shards, tensors[start:])
}
