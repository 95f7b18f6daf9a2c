package wire

import (
	"context"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/json"
)

// Into decodes an answer. An untyped object is parsed once, where client-go would first parse it to learn its kind.
func Into(result rest.Result, into runtime.Object) error {
	obj, untyped := into.(*unstructured.Unstructured)
	if !untyped || result.Error() != nil {
		return result.Into(into)
	}
	body, _ := result.Raw() // Its error is the result's.
	return json.UnmarshalCaseSensitivePreserveInts(body, &obj.Object)
}

// watchUntyped parses each event once, where client-go would for its frame, its type, its object's kind and its object.
func watchUntyped(ctx context.Context, r *rest.Request) (watch.Interface, error) {
	body, err := r.Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(untypedEvents{body, json.NewDecoderCaseSensitivePreserveInts(body)}, reporter), nil
}

type untypedEvents struct {
	body    io.Closer
	decoder json.Decoder
}

func (e untypedEvents) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object map[string]any  `json:"object"`
	}
	err := e.decoder.Decode(&event)
	return event.Type, &unstructured.Unstructured{Object: event.Object}, err
}

func (e untypedEvents) Close() { _ = e.body.Close() }
