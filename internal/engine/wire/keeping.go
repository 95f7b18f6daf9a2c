package wire

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// newerKinds holds the kinds in which a server has sent unknown fields. Every connection to it asks for those in JSON.
var newerKinds sync.Map

type hostKind struct {
	host string
	kind schema.GroupVersionKind
}

var metadataKind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")

// needsJSON reports whether only JSON brings all of the source's fields.
func (c *Conn) needsJSON(source kind.Source) bool {
	key := hostKind{c.config.Host, source.GroupVersionKind()}
	if source.Form == kind.MetadataOnly {
		key.kind = metadataKind
	}
	_, newer := newerKinds.Load(key)
	return newer
}

// Whole returns a conflict for an object that was read without its unknown fields. Reading it again brings them.
func Whole(obj kind.Object) error {
	if !unknown.Missed(obj) {
		return nil
	}
	what := schema.GroupResource{Resource: kind.Reference(obj).Kind}
	return apierrors.NewConflict(what, obj.GetName(), errors.New("it has fields that flyball does not know, and has to be read again"))
}

// Body puts the object into the request, with any unknown fields that it was read with.
func Body(r *rest.Request, obj kind.Object) *rest.Request {
	if !unknown.Kept(obj) {
		return r.Body(obj)
	}
	data, _ := unknown.Marshal(obj) // Kept has encoded it.
	return r.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(data)
}

// keepingCodecs decode the built-in types without losing a field unnoticed.
type keepingCodecs struct {
	runtime.NegotiatedSerializer
	host string
}

// SupportedMediaTypes has the strict decoder for JSON, which tells when there is anything to keep.
func (c keepingCodecs) SupportedMediaTypes() []runtime.SerializerInfo {
	infos := slices.Clone(c.NegotiatedSerializer.SupportedMediaTypes())
	for i, info := range infos {
		if info.MediaType == runtime.ContentTypeJSON {
			infos[i].Serializer = info.StrictSerializer
		}
	}
	return infos
}

func (c keepingCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return keepingDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version), c.host}
}

type keepingDecoder struct {
	next runtime.Decoder
	host string
}

func (d keepingDecoder) Decode(answer []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, gvk, err := d.next.Decode(answer, defaults, into)
	if runtime.IsStrictDecodingError(err) {
		// A custom resource has no protobuf form. Its fields come from its definition, whatever the server's version.
		if _, builtIn := obj.(interface{ Unmarshal([]byte) error }); !builtIn {
			return obj, gvk, nil
		}
		return obj, gvk, unknown.Keep(answer, obj)
	}
	if err == nil && bytes.HasPrefix(answer, []byte("k8s\x00")) && unknown.Scan(answer, obj) {
		key := hostKind{d.host, gvk.GroupVersion().WithKind(strings.TrimSuffix(gvk.Kind, "List"))}
		if _, known := newerKinds.LoadOrStore(key, true); !known {
			klog.InfoS("the API server sends fields that this flyball does not know; reading the kind as JSON to keep them", "kind", key.kind.Kind, "server", d.host)
		}
	}
	return obj, gvk, err
}
