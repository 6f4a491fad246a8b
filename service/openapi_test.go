package service

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
)

// storedTypes returns the types of packages record and store that a type is made of.
func storedTypes(root reflect.Type) (found []string) {
	stored := []string{reflect.TypeFor[record.Task]().PkgPath(), reflect.TypeFor[store.Pool]().PkgPath()}
	seen := map[reflect.Type]bool{}
	var walk func(reflect.Type)
	walk = func(t reflect.Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		switch kind := t.Kind(); {
		case slices.Contains(stored, t.PkgPath()):
			found = append(found, t.String())
		case kind == reflect.Struct:
			for i := range t.NumField() {
				walk(t.Field(i).Type)
			}
		case kind == reflect.Map:
			walk(t.Key())
			walk(t.Elem())
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array:
			walk(t.Elem())
		}
	}
	walk(root)
	return found
}

// Stored records hold secrets, so a route must convert them first.
func TestNoRouteCarriesAStoredRecord(t *testing.T) {
	s := newSite(t)
	require.Equal(t, []string{"record.Host"}, storedTypes(reflect.TypeFor[model.Page[*record.Host]]()))

	type description struct {
		Components struct{ Schemas map[string]json.RawMessage }
	}
	schemas := decode[description](s.admin("GET /openapi.json", ""), http.StatusOK).Components.Schemas
	require.Subset(t, slices.Collect(maps.Keys(schemas)), []string{"Task", "Host", "Submission"})

	// The description has only names. The registry knows the Go type behind each.
	described, _ := newService(s.backend)
	described.serverRoutes(s.backend, Agents(s.bootDir))
	for name := range schemas {
		goType := described.api.OpenAPI().Components.Schemas.TypeFromRef("#/components/schemas/" + name)
		require.NotNil(t, goType, name)
		assert.Empty(t, storedTypes(goType), name)
	}
}
