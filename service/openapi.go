package service

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

const bearerScheme = "token"

func apiConfig() huma.Config {
	config := huma.DefaultConfig("Muster", "1")
	// Huma's own pages would need no token, and load scripts from elsewhere.
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.Transformers = []huma.Transformer{trimProblem}
	config.FieldsOptionalByDefault = true
	config.RejectUnknownQueryParameters = true
	config.Formats = map[string]huma.Format{
		"application/json": boundedJSON(), "json": boundedJSON(),
		// What curl -d sends unless told otherwise.
		"application/x-www-form-urlencoded": boundedJSON(),
	}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearerScheme: {Type: "http", Scheme: "bearer"}}
	schemas := config.Components.Schemas
	schemas.RegisterTypeAlias(reflect.TypeFor[model.CPU](), reflect.TypeFor[float64]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Command](), reflect.TypeFor[commandSchema]())
	return config
}

type commandSchema struct{}

func (commandSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeArray, Items: &huma.Schema{Type: huma.TypeString}, Description: "A program and its arguments."},
		{Type: huma.TypeString, Description: "A script for /bin/sh."},
	}}
}

func (s *service) descriptionRoute() {
	describe := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.api.OpenAPI()) })
	handle(s, route{method: http.MethodGet, path: "/openapi.json", id: "describe", summary: "Get this description", action: auth.Read},
		func(context.Context, auth.Principal, *nothing) (document, error) {
			encoded, err := describe()
			return document{encoded}, err
		})
}

// document is a JSON object that is encoded already.
type document struct{ json.RawMessage }

func (document) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true, Description: "An OpenAPI 3.1 document."}
}
