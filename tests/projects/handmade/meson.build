project('handmade', 'c', 'cpp', 'cuda')

import('python').find_installation(pure: false).extension_module(
  'handmade',
  sources: ['kernel.cu', 'module.c'],
  dependencies: dependency('cuda', modules: 'cudart'),
  install: true,
)
