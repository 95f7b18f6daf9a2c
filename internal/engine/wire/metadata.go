package wire

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/json"
)

// metadataCodecs take the metadata from whole objects, which an aggregated API may send whatever form is asked for.
type metadataCodecs struct{ runtime.NegotiatedSerializer }

func (c metadataCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return metadataDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type metadataDecoder struct{ next runtime.Decoder }

func (d metadataDecoder) Decode(answer []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, gvk, err := d.next.Decode(answer, defaults, into)
	if !runtime.IsNotRegisteredError(err) {
		return obj, gvk, err
	}
	if into == nil {
		into = &metav1.PartialObjectMetadata{}
	}
	return into, gvk, json.UnmarshalCaseSensitivePreserveInts(answer, into)
}
