import { describeModel } from './suite.js';

describeModel('mariadb', { first: 201, count: 15 });
