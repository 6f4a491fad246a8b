package store

import (
	"cmp"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// FillEdges sets each task's DependsOn, WaitingOn and Dependents to the first limit entries of each.
func (s Tasks) FillEdges(ctx context.Context, tasks []record.Task, limit int) error {
	var children, parents []string
	byID := map[string]*record.Task{}
	for i := range tasks {
		t := &tasks[i]
		if byID[t.ID] = t; t.Parents > 0 {
			children = append(children, t.ID)
		}
		if t.Children > 0 {
			parents = append(parents, t.ID)
		}
	}
	// Naming both values lets the index bound the field that follows.
	either := bson.M{"$in": []bool{false, true}}
	up, err := s.edgesOf(ctx, childIndex(), children, bson.M{"open": either, "position": bson.M{"$lt": limit}})
	if err != nil {
		return err
	}
	slices.SortFunc(up, func(a, b record.Edge) int { return cmp.Compare(a.Position, b.Position) })
	for _, edge := range up {
		t := byID[edge.Child]
		if t.DependsOn = append(t.DependsOn, edge.Parent); edge.Open && t.State == model.TaskBlocked {
			t.WaitingOn = append(t.WaitingOn, edge.Parent)
		}
	}
	for _, id := range children {
		if t := byID[id]; t.Parents > limit && len(t.WaitingOn) < min(t.OpenParents, limit) {
			if t.WaitingOn, err = s.WaitingOn(ctx, id, limit); err != nil {
				return err
			}
		}
	}
	down, err := s.edgesOf(ctx, parentIndex(), parents, bson.M{"open": either, "rank": bson.M{"$gte": 1, "$lte": limit}})
	slices.SortFunc(down, func(a, b record.Edge) int { return cmp.Compare(a.Rank, b.Rank) })
	for _, edge := range down {
		t := byID[edge.Parent]
		t.Dependents = append(t.Dependents, edge.Child)
	}
	return err
}

// edgesOf returns the edges that match the filter, and have one of the ids in the index's first field.
func (s Tasks) edgesOf(ctx context.Context, index bson.D, ids []string, filter bson.M) ([]record.Edge, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	filter[index[0].Key] = oneOf(ids...)
	return findAll[record.Edge](ctx, s.db.Collection(edgesName), filter, options.Find().SetHint(index))
}

// WaitingOn returns the first parents that a blocked task still waits for.
func (s Tasks) WaitingOn(ctx context.Context, child string, limit int) ([]string, error) {
	edges, err := findAll[record.Edge](ctx, s.db.Collection(edgesName), bson.M{"child": child, "open": true},
		options.Find().SetHint(childIndex()).SetSort(childIndex()).SetLimit(int64(limit)))
	parents := make([]string, len(edges))
	for i := range edges {
		parents[i] = edges[i].Parent
	}
	return parents, err
}

// OpenParents returns, by child, the parents of its open edges.
func (s Tasks) OpenParents(ctx context.Context, children []string) (map[string][]string, error) {
	edges, err := s.edgesOf(ctx, childIndex(), children, bson.M{"open": true})
	parents := make(map[string][]string, len(children))
	for _, edge := range edges {
		parents[edge.Child] = append(parents[edge.Child], edge.Parent)
	}
	return parents, err
}
