package record

import "github.com/musterfleet/muster/model"

// APIPage converts a page of records with their API method.
func APIPage[R, M any](page model.Page[R], api func(*R) M) model.Page[M] {
	converted := model.Page[M]{Items: make([]M, len(page.Items)), Next: page.Next}
	for i := range page.Items {
		converted.Items[i] = api(&page.Items[i])
	}
	return converted
}
