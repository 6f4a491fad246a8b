package store

import (
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// Small chunks let a read be bounded by their count.
const (
	maxChunkBytes = 64 << 10
	chunksPerRead = 64
)

// chunk is a piece of an attempt's output. Its id sorts by task, attempt and the offset of its end.
type chunk struct {
	ID     string `bson:"_id"`
	Offset int64  `bson:"offset"`
	Data   []byte `bson:"data"`
}

func chunkID(task string, attempt int, end int64) string {
	return fmt.Sprintf("%s/%06d/%012d", task, attempt, end)
}

func chunkOwner(id string) string {
	task, _, _ := strings.Cut(id, "/")
	return task
}

func chunksOf(task string) bson.M {
	return bson.M{"_id": bson.M{"$gt": task + "/", "$lt": task + "/~"}}
}

// AppendOutput stores output that starts where the attempt's stored output ends.
func (tx *Tx) AppendOutput(task string, attempt int, offset int64, data []byte) {
	for len(data) > 0 {
		size := min(len(data), maxChunkBytes)
		piece := chunk{ID: chunkID(task, attempt, offset+int64(size)), Offset: offset, Data: data[:size]}
		tx.append(outputName, mongo.NewInsertOneModel().SetDocument(piece))
		offset, data = offset+int64(size), data[size:]
	}
}

// Output returns some of an attempt's output from the offset on, and nothing if that part is no longer stored.
func (s Tasks) Output(ctx context.Context, task string, attempt int, offset int64) ([]byte, error) {
	span := bson.M{"$gt": chunkID(task, attempt, offset), "$lt": chunkID(task, attempt+1, 0)}
	chunks, err := findAll[chunk](ctx, s.db.Collection(outputName), bson.M{"_id": span},
		options.Find().SetSort(ascending("_id")).SetLimit(chunksPerRead))
	var data []byte
	for _, c := range chunks {
		skip := offset + int64(len(data)) - c.Offset
		if skip < 0 {
			break
		}
		data = append(data, c.Data[skip:]...)
	}
	return data, err
}
