# Several classifiers in one router. A request picks one by name.

classifiers:
  sentiment:
    dictionary: sst2.egam
    threshold: 0.9
    # Stricter where a wrong answer costs more. The class is the one that the dictionary chose.
    class_thresholds: { negative: 0.97 }
    fallback:
      model: distilbert/distilbert-base-uncased-finetuned-sst-2-english

  intent:
    dictionary: intent.egam
    threshold: 0.8
    fallback:
      endpoints: [http://127.0.0.1:50052]

  # At a threshold of 0 the dictionary answers everything, and needs no teacher.
  topic:
    dictionary: topic.egam
    threshold: 0
