package safetensors

import "encoding/json"

// Index returns the text of model.safetensors.index.json for a model's shards,
// given by their file names.
func Index(shards map[string]*File) []byte {
	var index struct {
		Metadata struct {
			TotalSize int64 `json:"total_size"`
		} `json:"metadata"`
		WeightMap map[string]string `json:"weight_map"`
	}
	index.WeightMap = make(map[string]string)
	for name, shard := range shards {
		for _, t := range shard.Tensors {
			index.WeightMap[t.Name] = name
			index.Metadata.TotalSize += t.Size()
		}
	}
	text, _ := json.MarshalIndent(index, "", "  ") // strings and integers always encode
	return append(text, '\n')
}
