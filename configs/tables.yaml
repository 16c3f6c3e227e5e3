# The tables of the PyramidCoder paper, for `python -m compvqa table`. `paper` has the authors' figures.
options: [llm=codellama, query=captions, method.coder.examples.selection=retrieved, method.coder.stop_early=false]

# The paper's val2000 and val4000 id lists are not public, so these are our own seeded samples of that size.
columns:
  GQA val2000: {data: gqa, options: [data.split=val, limit=2000]}
  GQA testdev: {data: gqa, options: [data.split=testdev]}
  VQAv2 val4000: {data: vqav2, options: [data.split=val, limit=4000]}
  NLVR2 test: {data: nlvr2, options: [data.split=test1]}

tables:
  "1":
    columns: [GQA val2000, GQA testdev, VQAv2 val4000, NLVR2 test]
    rows:
      - {name: "CodeVQA, StarCoderBase", options: [method=codevqa, llm=starcoder], paper: [46.5, 41.0, 56.4, 53.5]}
      - {name: "PyramidCoder, StarCoderBase", options: [method=pyramidcoder, llm=starcoder], paper: [48.2, 41.5, 57.8, 59.2]}
      - {name: "CodeVQA, CodeLlama", options: [method=codevqa], paper: [48.0, 42.8, 61.3, 57.8]}
      - {name: "PyramidCoder, CodeLlama", options: [method=pyramidcoder], paper: [51.3, 43.4, 62.8, 60.7]}
      - {name: "Few-shot PnP-VQA", options: [method=direct], paper: [55.1, 46.6, 66.8, 63.4]}
  "2":
    columns: [GQA val2000, VQAv2 val4000]
    rows:
      - {name: "Input-output", options: [method=codevqa], paper: [48.0, 61.3]}
      - {name: "Chain of thought", options: [method=cot], paper: [48.3, 61.0]}
      - {name: "Tree of thoughts", options: [method=tot], paper: [48.7, 61.5]}
      - {name: "PyramidCoder", options: [method=pyramidcoder], paper: [51.3, 62.8]}
  "3":
    columns: [GQA val2000]
    rows:
      - {name: "Input-output, gpt-3.5-turbo", options: [method=codevqa, llm=gpt35], paper: [46.6]}
      - {name: "PyramidCoder, gpt-3.5-turbo", options: [method=pyramidcoder, llm=gpt35], paper: [55.8]}
      - {name: "Input-output, StarCoderBase", options: [method=codevqa, llm=starcoder], paper: [46.5]}
      - {name: "PyramidCoder, StarCoderBase", options: [method=pyramidcoder, llm=starcoder], paper: [48.2]}
      - {name: "Input-output, CodeLlama", options: [method=codevqa], paper: [48.0]}
      - {name: "PyramidCoder, CodeLlama", options: [method=pyramidcoder], paper: [51.3]}
  "4":
    columns: [GQA val2000, VQAv2 val4000]
    rows:
      - {name: "PyramidCoder", options: [method=pyramidcoder], paper: [51.3, 62.8]}
      - {name: "w/o query rephraser", options: [method=pyramidcoder_no_rephraser], paper: [47.8, 61.0]}
      - {name: "w/o code generator", options: [method=pyramidcoder_one_program], paper: [49.4, 61.0]}
      - {name: "w/o answer aggregator", options: [method=pyramidcoder_majority], paper: [51.0, 62.1]}
