package wire

import (
	"context"
	stdjson "encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/json"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// Undecodable stands for an object whose JSON does not fit its Go type. It has the object's metadata or,
// if that is at fault, only its namespace, name, UID and version.
type Undecodable struct {
	metav1.PartialObjectMetadata
	Cause error
}

// undecodable returns the stand-in for an object, or the cause if not even its name can be read.
func undecodable(data []byte, cause error) (kind.Object, error) {
	u := &Undecodable{Cause: cause}
	if stdjson.Unmarshal(data, &u.PartialObjectMetadata) == nil && u.Name != "" {
		u.ManagedFields = nil
		return u, nil
	}
	var object struct {
		Metadata struct {
			Namespace, Name, ResourceVersion string
			UID                              types.UID
		}
	}
	if stdjson.Unmarshal(data, &object) != nil || object.Metadata.Name == "" {
		return nil, cause
	}
	m := object.Metadata
	u.ObjectMeta = metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
	return u, nil
}

// tolerantCodecs let a watch go on past an object that cannot be decoded.
type tolerantCodecs struct{ runtime.NegotiatedSerializer }

func (c tolerantCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return tolerantDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type tolerantDecoder struct{ next runtime.Decoder }

func (d tolerantDecoder) Decode(answer []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, gvk, err := d.next.Decode(answer, defaults, into)
	// Only a watch gives nothing to decode into.
	if err != nil && into == nil {
		obj, err = undecodable(answer, err)
	}
	return obj, gvk, err
}

// ReadPageTolerantly is ReadPage for a caller that can do with an Undecodable in the place of an item.
func ReadPageTolerantly(ctx context.Context, r *rest.Request, source kind.Source) (Page, error) {
	result := r.Do(ctx)
	page, cause := pageOf(result, source)
	if cause == nil || source.Form == kind.Untyped {
		return page, cause
	}
	var list struct {
		Metadata metav1.ListMeta
		Items    []stdjson.RawMessage
	}
	body, err := result.Raw()
	if err != nil || stdjson.Unmarshal(body, &list) != nil || len(list.Items) == 0 {
		return Page{}, cause
	}
	page = Page{ResourceVersion: list.Metadata.ResourceVersion, Continue: list.Metadata.Continue}
	for _, data := range list.Items {
		obj, err := decodeItem(data, source)
		if err != nil {
			return Page{}, err
		}
		page.Items = append(page.Items, obj)
	}
	return page, nil
}

func decodeItem(data []byte, source kind.Source) (kind.Object, error) {
	obj := source.New()
	unknownFields, err := json.UnmarshalStrict(data, obj)
	if err != nil {
		return undecodable(data, err)
	}
	if len(unknownFields) > 0 && source.Form == kind.Protobuf {
		return obj, unknown.Keep(data, obj)
	}
	return obj, nil
}
