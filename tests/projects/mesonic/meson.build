project('mesonic', 'c')

python = import('python').find_installation(pure: false)
factor = '-DFACTOR=@0@'.format(get_option('factor'))
python.extension_module('mesonic', 'mesonic.c', c_args: factor, install: true)
